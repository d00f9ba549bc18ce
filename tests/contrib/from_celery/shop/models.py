from django.db import models


class Customer(models.Model):
    zone = models.TextField()


class Order(models.Model):
    cents = models.IntegerField()
    status = models.TextField(default="new")


class Call(models.Model):
    """That a service was called, for whom, and in which process."""

    service = models.TextField()
    argument = models.TextField()
    user_id = models.IntegerField(null=True)
    pid = models.IntegerField()
