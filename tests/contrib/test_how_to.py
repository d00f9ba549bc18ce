"""Projects made of nothing but the how-to pages, as a new user would make them."""

import signal

import django
import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.contrib.projects import Project
from tests.docs.page import blocks_in
from tests.support.site import ROOT
from tests.support.waiting import until

# A query while the application is imported, so that gunicorn forks with surefoot's connections open.
BEFORE_THE_FORK = "\nassert not app.enqueue('early', delay=600).info().attempts\n"

CHECK_THE_FLUSH = """
class Afterwards(TransactionTestCase):
    def leave_a_job(self):
        from django.db import connection

        with connection.cursor() as cursor:
            cursor.execute("select count(*), current_database() from surefoot.jobs")
            self.assertEqual(cursor.fetchone(), (0, "test_shop"))
        tasks.discount.enqueue(1, 1).info()

    test_one = test_two = leave_a_job
"""


@pytest.mark.timeout(240)
def test_django(blank_site, request):
    site = blank_site
    site.sql("create database shop")
    request.addfinalizer(lambda: site._server.drop_database("shop"))
    parts = conninfo_to_dict(site.url)
    variables = {f"PG{part.upper()}": parts[part] for part in ("host", "port", "user", "password") if part in parts}
    project = Project(blocks_in((ROOT / "docs/how-to/django.md").read_text()), site, **variables)
    project.shell("django-admin startproject mysite . && python manage.py startapp shop")
    project.write_files()
    if django.VERSION < (6,):  # as the page says
        tasks = site.folder / "shop/tasks.py"
        tasks.write_text(tasks.read_text().replace("from django.tasks ", "from django_tasks "))
        project.append("mysite/settings.py", 'INSTALLED_APPS += ["django_tasks"]')
    if "console.EmailBackend" not in (site.folder / "mysite/settings.py").read_text():  # before 6.1 it would send mail
        project.append("mysite/settings.py", 'EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"')
    project.append("mysite/wsgi.py", "from surefoot.contrib.django import app\nfrom django.db import connections")
    project.append("mysite/wsgi.py", BEFORE_THE_FORK + "connections.close_all()  # as Django asks before a fork\n")
    project.append("shop/tests.py", CHECK_THE_FLUSH)
    project.run("migrate")

    tests = project.start("manage.py test")  # on a database of their own
    worker = project.start("surefoot_worker")
    server, web = project.serve()
    worker.started()
    with web:
        assert web.post("/orders", data={"email": "no address", "cents": 1}).status_code == 500
        ids = [web.post("/orders", data={"email": "a@example.com", "cents": n}).json()["id"] for n in range(150, 153)]
        totals = [until(lambda id=id: web.get(f"/totals/{id}").json()["total"]) for id in ids]
    assert totals == ["1.50", "1.51", "1.52"]
    until(lambda: worker.log().count("Subject: Invoice") == worker.log().count("billed order") == 3)
    server.signal(signal.SIGTERM)
    assert worker.stop() == 0

    listing = project.run("surefoot jobs")
    assert [listing.count(f"shop.tasks.{name}") for name in ("total", "bill", "send_invoice")] == [3, 3, 3]
    assert "failed" not in listing
    assert (server.wait(), tests.wait(120)) == (0, 0)
    assert "Ran 4 tests" in tests.log()
    assert "kind=shop.tasks.send_invoice" in tests.log()  # in a real worker, which must send no mail either
    assert "Subject: Invoice" not in tests.log()
    assert not site.sql("select 1 from pg_database where datname = 'test_shop'")
    assert project.unused == []


def test_fastapi_with_sqlalchemy(blank_site):
    site = blank_site
    project = Project(
        blocks_in((ROOT / "docs/how-to/sqlalchemy.md").read_text()),
        site,
        DATABASE_URL=site.url.replace("://", "+asyncpg://"),
    )
    project.write_files()
    project.append("web.py", "from tasks import app" + BEFORE_THE_FORK)
    project.run("migrate")

    worker = project.start("surefoot worker")
    server, web = project.serve()
    worker.started()
    with web:
        assert web.post("/orders", params={"cents": 0}).status_code == 422
        jobs = [web.post("/orders", params={"cents": cents}).json()["job"] for cents in range(150, 156)]
    site.await_states(succeeded=12, queued=1)
    invoices = [site.sql("select result from surefoot.jobs where id = %s", job)[0][0] for job in jobs]
    rows = site.sql("select i.id, cents from orders o left join invoices i on order_id = o.id order by o.id")
    assert rows == list(zip(invoices, range(100, 106), strict=True))
    assert (server.stop(), project.unused) == (0, [])
