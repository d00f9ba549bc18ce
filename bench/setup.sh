#!/usr/bin/env bash
# Installs surefoot and its peers under $PEERS_HOME and starts the benchmark's PostgreSQL. Safe to run again.
# setup.sh NAME... installs only those environments, and the driver's. README.md lists what it needs.
set -euo pipefail
: "${PG_BIN:?set PG_BIN to the PostgreSQL binaries directory}"
checkout=$(cd "$(dirname "$0")/.." && pwd)
home=${PEERS_HOME:-$(dirname "$(mktemp -u)")/peers}
port=${PEERS_PG_PORT:-5501}
python=${PEERS_PYTHON:-3.13} # the floor needs 3.12 or newer
python311=${PEERS_PYTHON311:-3.11}
export DO_NOT_TRACK=1 UV_PYTHON_DOWNLOADS=never
export UV_LINK_MODE=copy # hard links would let the driver share a worker's libraries, and so lower its PSS

need() { command -v "$1" > /dev/null || { echo "install $1 first" >&2; exit 1; }; }
need uv
PG_BIN=$(cd "$PG_BIN" && pwd)
mkdir -p "$home"/{venv,js,logs}
cd "$home"

as_pg() { if [ "$(id -u)" = 0 ]; then runuser -u postgres -- "$@"; else "$@"; fi; }
if [ ! -f pg/PG_VERSION ]; then
  mkdir -p pg
  [ "$(id -u)" != 0 ] || chown postgres pg
  as_pg "$PG_BIN/initdb" -D "$home/pg" -A trust -U postgres -E UTF8 --locale=C > /dev/null
  printf '%s\n' "listen_addresses='127.0.0.1'" "port=$port" "unix_socket_directories=''" fsync=on \
    synchronous_commit=on shared_buffers=1GB max_wal_size=8GB max_connections=600 \
    shared_preload_libraries=pg_stat_statements pg_stat_statements.track=none >> pg/postgresql.conf
fi
as_pg "$PG_BIN/pg_ctl" -D "$home/pg" status > /dev/null ||
  as_pg "$PG_BIN/pg_ctl" -D "$home/pg" -l "$home/pg/server.log" -w start > /dev/null
ln -sf "$PG_BIN/pgbench" pgbench

venv() {
  local dir=venv/$name
  [ -x "$dir/bin/python" ] || uv venv -q -p "$python" "$dir"
  uv pip install -q -p "$dir/bin/python" "$@"
}
node_package() {
  [ -x node/bin/node ] || { need micromamba; micromamba create -q -y -p "$home/node" -c conda-forge nodejs=26.10.0; }
  [ -f js/package.json ] || echo '{"private": true}' > js/package.json
  (cd js && PATH=$home/node/bin:$PATH npm install --silent --save-exact --no-audit --no-fund --no-update-notifier "$1")
}
psycopg='psycopg[binary]==3.3.11' pool=psycopg-pool==3.3.4 uvloop=uvloop==0.24.0 redis=redis==8.2.1 hiredis=hiredis==3.5.0
all=(surefoot surefoot-3.11 ecosystem floor graphile pgboss pgqueuer pgqueuer-web awa oban procrastinate chancy dbos
  dramatiq celery)

for name in driver "${@:-${all[@]}}"; do
  case $name in
    driver) venv "$psycopg" psutil==7.2.2 $redis matplotlib==3.11.2 ;;
    surefoot) venv -e "${checkout}[metrics]" "$psycopg" $uvloop ;;
    surefoot-3.11)
      if uv python find "$python311" > /dev/null 2>&1; then
        python=$python311 venv -e "$checkout" "$psycopg" $uvloop
      else
        echo "no Python 3.11, so surefoot:python=3.11 will not run: set PEERS_PYTHON311" >&2
      fi ;;
    ecosystem) venv -e "${checkout}[asyncpg,django,sqlalchemy]" "$psycopg" psycopg2-binary django-tasks-db==0.13.0 ;;
    floor) venv "$psycopg" pydantic $uvloop ;;
    graphile) node_package graphile-worker@0.18.0 ;;
    pgboss) node_package pg-boss@12.40.0 ;;
    pgqueuer) venv pgqueuer==1.6.0 asyncpg==0.32.0 $uvloop ;;
    pgqueuer-web) venv pgqueuer==1.6.0 asyncpg==0.32.0 $uvloop fastapi==0.170.9 uvicorn==0.58.0 httptools==0.9.0 ;;
    awa) venv awa-pg==0.6.9 $uvloop ;;
    oban) venv oban==0.7.0 "$psycopg" $pool $uvloop ;;
    procrastinate) venv procrastinate==3.10.0 "$psycopg" $pool $uvloop ;;
    chancy) venv chancy==0.26.0 "$psycopg" $pool $uvloop ;;
    dbos) venv dbos==3.9.0 "$psycopg" sqlalchemy==2.1.10 $uvloop ;;
    dramatiq) need redis-server; venv dramatiq==2.2.1 $redis $hiredis ;;
    celery) need redis-server; venv 'celery[redis]==5.7.0' $redis $hiredis ;;
    *) echo "no environment named $name: the names are ${all[*]}" >&2; exit 1 ;;
  esac
done
echo "ready: PostgreSQL on 127.0.0.1:$port"
