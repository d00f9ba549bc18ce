"""DBOS Transact: each job is a workflow on a queue."""

import sqlalchemy
from dbos import DBOS, AsyncSQLAlchemyDatasource, DBOSClient, SQLAlchemyDatasource

from protocol import SHAPE, record, settings, tokens

SETTINGS = settings(processes=1, sync_tasks=0, worker_concurrency=200, polling_interval_sec=0.02)
META = {
    "package": "dbos",
    "n": 3_000,
    "features": ["transactional", "steps", "stream"],
    "history": "workflow row kept, with input, steps and result",
    "guarantee": "steps at least once, transactions exactly once; recovered at a restart, or by Conductor",
    "stored": "select count(*) from dbos.workflow_status",
    "done": "select count(*) from dbos.workflow_status where status = 'SUCCESS'",
    "chunks": "select count(*) from dbos.streams",
}
TARGET = {"queue_name": "default", "workflow_name": "job", "app_version": "1"}
INSERT = sqlalchemy.text("insert into effect values (:i)")
ISOLATION = "READ COMMITTED"  # as for the others; its own default is the slower SERIALIZABLE


def sqlalchemy_url(url):
    return url.replace("postgresql:", "postgresql+psycopg:")


def declare_sync_workflow(url):
    source = SQLAlchemyDatasource.create(sqlalchemy_url(url))

    @source.transaction(isolation_level=ISOLATION)
    def insert(i):
        source.sql_session().execute(INSERT, {"i": i})

    @DBOS.step()
    def echo(value):
        return value

    @DBOS.workflow(name="job")
    def job(payload):
        if SHAPE.task == "transactional":
            insert(payload["i"])
        for number in range(SHAPE.size):
            echo(number)
        record(payload["i"], payload["t"])


async def declare_async_workflow(url):
    source = await AsyncSQLAlchemyDatasource.create(sqlalchemy_url(url))

    @source.transaction(isolation_level=ISOLATION)
    async def insert(i):
        await source.sql_session().execute(INSERT, {"i": i})

    @DBOS.step()
    async def echo(value):
        return value

    @DBOS.step()
    async def answer():  # outside a step, each chunk would be a step too
        async for token in tokens():
            await DBOS.write_stream_async("answer", token)

    @DBOS.workflow(name="job")
    async def job(payload):
        if SHAPE.task == "transactional":
            await insert(payload["i"])
        elif SHAPE.task == "stream":
            await answer()
        else:
            for number in range(SHAPE.size):
                await echo(number)
        record(payload["i"], payload["t"])


async def work(url):
    # No Conductor key and OTLP off: it connects to PostgreSQL only.
    config = {"name": "bench", "application_version": "1", "log_level": "WARNING", "enable_otlp": False}
    DBOS(config=config | {"system_database_url": url})
    if SETTINGS["sync_tasks"]:
        declare_sync_workflow(url)
    else:
        await declare_async_workflow(url)
    DBOS.launch()
    queue = {name: SETTINGS[name] for name in ("worker_concurrency", "polling_interval_sec")}
    await DBOS.register_queue_async("default", **queue)


async def install(url):
    await work(url)  # launching migrates


async def producer(url):
    engine = sqlalchemy.create_engine(sqlalchemy_url(url))
    client = DBOSClient(system_database_url=url)

    async def one(payload):
        client.enqueue(TARGET, payload)

    async def many(payloads):  # no bulk call: one transaction per batch
        with engine.begin() as conn:
            for payload in payloads:
                client.enqueue_in_transaction(conn, TARGET, payload)

    return one, many
