"""A plain app in a process where Django is set up."""

import django
from asgiref.sync import sync_to_async
from django.apps import apps
from django.db import connection

import surefoot
from tests.support import effects

if not apps.ready:
    django.setup()

from tests.contrib.project.shop.models import Entry
from tests.contrib.project.shop.tasks import backend_pid

app = surefoot.App()
THRICE = surefoot.Retry(attempts=3, delay=0)


@app.task("plain.pid", retry=surefoot.Retry(attempts=1))
def pid(ctx) -> int:
    return backend_pid()


@app.task("plain.apid", retry=surefoot.Retry(attempts=1))
async def apid(ctx) -> int:
    return await sync_to_async(backend_pid)()


@app.task("plain.book", guarantee="transactional", retry=THRICE)
def book(ctx, label: str, statement: str = "select 1") -> dict:
    entry = Entry.objects.create(label=label, details={"attempt": ctx.attempt})
    ctx.conn.execute(statement)
    if ctx.attempt < 3:
        raise ConnectionError
    return ctx.conn.execute("select details from shop_entry where id = %s", [entry.id]).fetchone()[0]


@app.task("plain.abook", guarantee="transactional", retry=THRICE)
async def abook(ctx, label: str) -> int:
    if label:
        await Entry.objects.acreate(label=label)
    return await Entry.objects.filter(label=label).acount()


@app.task("plain.stuck", guarantee="transactional")
def stuck(ctx, through: str) -> None:
    try:
        (ctx.conn if through == "ctx.conn" else connection.cursor()).execute("select pg_sleep(600)")
    except surefoot.Interrupted:
        effects.record("tidied", through=through)
        raise
