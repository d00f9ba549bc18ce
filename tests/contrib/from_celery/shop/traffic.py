"""What the shop's views would do. Prints the ids of the jobs."""

import json
from zoneinfo import ZoneInfo

from django.db import transaction
from shop import tasks
from shop.models import Customer, Order
from shop.services import current_user


def send():
    first, second = (Order.objects.create(cents=cents).pk for cents in (100, 250))
    for zone in "Asia/Tokyo", ZoneInfo("America/Lima"):
        tasks.subscribe(Customer.objects.create(zone=zone))
    with transaction.atomic():
        tasks.subscribe(Customer.objects.create(zone="UTC"))
        transaction.set_rollback(True)

    current_user.set(7)
    handles = {"chord": tasks.statement.enqueue([first, second]), "broken chord": tasks.statement.enqueue([404])}
    current_user.set(8)
    handles |= {
        "chain": tasks.fulfil.enqueue(first),
        "retried": tasks.notify.enqueue(first),
        "not retried": tasks.notify.enqueue(404),
        "late": tasks.export.using(timeout=3).enqueue(second),
    }
    print(json.dumps({name: str(handle.id) for name, handle in handles.items()}))
