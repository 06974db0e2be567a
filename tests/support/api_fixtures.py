"""The REST API of the `station`, through Flask's test client."""

import pytest


class Api:
    """`api.admin`, `api.operator` and `api.viewer` are clients, whose tokens are named as their roles."""

    def __init__(self, store):
        from datastation.api import create_app

        self.store = store
        self.carries_out_runs = True
        self.app = create_app(store, self._wake)
        self.app.testing = True
        self._clients = {}

    def _wake(self):
        """In place of a service: a run is carried out as soon as it is queued."""
        from datastation.engine.execute import execute
        from datastation.operations.history import history
        from datastation.store.queue import claim_run

        for run in history(self.store) if self.carries_out_runs else ():
            if run.status == "queued":
                execute(claim_run(self.store, run.id), run.id)

    def client(self, role, name=None, apps=None):
        from datastation.operations import tokens

        name = name or role
        if name not in self._clients:
            client = self._clients[name] = self.app.test_client()
            client.token = tokens.add(self.store, "test", name, role, apps)
            client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {client.token}"
        return self._clients[name]

    admin = property(lambda self: self.client("admin"))
    operator = property(lambda self: self.client("operator"))
    viewer = property(lambda self: self.client("viewer"))


def answer(response, status=200):
    assert response.status_code == status, response.text
    return response.json if response.is_json and response.data else None


@pytest.fixture
def api(station):
    with station.store() as store:
        yield Api(store)
