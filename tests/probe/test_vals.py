from tests.probe.vals import *
def test_it(site):
    w=site.worker(app="tests.probe.vals:app")
    H={}
    for i,(a,v) in enumerate(C):
        k=K[i]
        if isinstance(k,Exception): print("DECL",i,a,str(k)[:100]); continue
        def sig():
            h=k["sig"].enqueue()
            try: h.signal("s",v)
            except Exception: h.cancel(); raise
            return h
        for n,f in dict(arg=lambda:k["arg"].enqueue(v),res=k["res"].enqueue,step=k["step"].enqueue,sig=sig,name=lambda:app.enqueue(f"arg{i}",{"v":v})).items():
            try: H[i,n]=f()
            except Exception as e: H[i,n]=e
    for i,(a,v) in enumerate(C):
        out={}
        for n in "arg res step sig name".split():
            h=H.get((i,n))
            if h is None: continue
            if isinstance(h,Exception): r=f"refused {type(h).__name__} {str(h)[:110]}"
            else:
                try:
                    r=h.result(60); r=show(r) if n=="res" else r
                except surefoot.JobFailed as e: r=f"FAILED {e.code}"
                except Exception as e: r=f"RAISED {e!r}"[:150]
            if r!=show(v): out.setdefault(r,[]).append(n)
        if out:
            print(i,str(a).replace("tests.probe.vals.","")[:50],"<-",show(v)[:90])
            for r,n in out.items(): print("     ",",".join(n),ascii(r)[:170])
    print("--- END")
