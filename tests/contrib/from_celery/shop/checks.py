"""The other habits, in the project's own tests."""

from datetime import timedelta

from django.test import TestCase, override_settings
from shop import tasks
from shop.models import Call, Customer, Order
from shop.services import current_user

from surefoot.testing import django_queue


@override_settings(SUREFOOT_EAGER=True)
class Eager(TestCase):
    def test_a_broken_chord_alerts_as_its_user(self):
        self.addCleanup(current_user.reset, current_user.set(7))
        handle = tasks.statement.enqueue([404])
        assert handle.info().error_code == "child_failed"
        assert list(Call.objects.values_list("argument", "user_id")) == [(str(handle.id), 7)]
        assert current_user.get() == 7


class Later(TestCase):
    def setUp(self):
        self.queue = self.enterContext(django_queue())

    def test_each_retry_waits_longer(self):
        handle = tasks.notify.enqueue(Order.objects.create(cents=1).pk)
        self.queue.drain()
        for delay in 60, 120, 180:
            self.queue.advance(delay - 30)
            assert self.queue.drain() == []
            self.queue.advance(30)
            assert len(self.queue.drain()) == 1
        assert (handle.info().state, handle.info().error_code) == ("failed", "unreachable")

    def test_a_schedule_fires(self):
        customer = Customer.objects.create(zone="Asia/Tokyo")
        tasks.subscribe(customer)
        self.queue.advance(timedelta(days=7))
        assert [run.job.result for run in self.queue.drain()] == [f"report-{customer.pk}"]
