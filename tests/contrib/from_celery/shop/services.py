"""What the page leaves to its reader."""

import os
from contextvars import ContextVar

from django.db import connection
from shop.models import Call, Order

current_user = ContextVar("current_user", default=None)


def _record(service, argument):
    Call.objects.create(service=service, argument=argument, user_id=current_user.get(), pid=os.getpid())


def tell_staff(job_id):
    _record("tell_staff", job_id)


def charge(order_id):
    _record("charge", order_id)
    return f"payment-{order_id}"


def ship(payment):
    _record("ship", payment)
    if Call.objects.filter(service="ship").count() == 1:
        raise OSError("the first parcel is lost")
    return f"parcel for {payment}"


def call_webhook(order_id):
    Order.objects.get(pk=order_id)
    raise ConnectionError("nobody answers")


def report(customer_id):
    _record("report", customer_id)
    return f"report-{customer_id}"


def export(order_id):
    with connection.cursor() as cursor:
        cursor.execute("select pg_sleep(600)")
