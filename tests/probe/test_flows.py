import http.server,threading,time
from tests.probe.flows import T
class Hd(http.server.BaseHTTPRequestHandler):
    protocol_version="HTTP/1.1"
    def do_GET(s): s.send_response(200); s.send_header("content-length","0"); s.end_headers()
def test_it(site):
    srv=http.server.ThreadingHTTPServer(("127.0.0.1",0),Hd); threading.Thread(target=srv.serve_forever,daemon=True).start()
    w=site.worker("--concurrency",60,app="tests.probe.flows:app",env={"PROBE_URL":f"http://127.0.0.1:{srv.server_port}"})
    H={n:t.enqueue() for n,t in T.items()}
    time.sleep(10); S={n:h.info().state for n,h in H.items()}
    for n,h in H.items():
        if n.startswith("s"): 
            try:h.signal("go","go")
            except Exception: pass
    time.sleep(6)
    for n,h in H.items():
        i=h.info(); print(n,S[n],"->",i.state,i.attempts,i.result,i.error_code,(i.error or "")[-80:].replace("\n"," "))
    print("--- END")
