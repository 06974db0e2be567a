"""The web app of the `station`, through Flask's test client."""

import html
import re

import pytest
from jinja2 import BytecodeCache

PASSWORD = "correct horse battery"


class CompiledTemplates(BytecodeCache):
    """Shared by the apps of all tests, so that each template is compiled once."""

    def __init__(self):
        self._code = {}

    def load_bytecode(self, bucket):
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self._code[bucket.key, bucket.checksum] = bucket.code


COMPILED = CompiledTemplates()


def text_of(response):
    """What a person reads on the page."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def csrf_token_in(response):
    return re.search(r'name="csrf_token" value="([^"]+)"', response.text)[1]


class Web:
    """`web.admin`, `web.operator` and `web.viewer` are signed-in clients, whose users are named as their roles."""

    def __init__(self, store):
        from flask.testing import FlaskClient

        from datastation.web import create_app

        class Client(FlaskClient):
            token = None

            def submit(self, url, data=None, **options):
                """Posts a form with its CSRF token, and follows the redirect."""
                self.token = self.token or csrf_token_in(self.get("/password", follow_redirects=True))
                options.setdefault("follow_redirects", True)
                return self.post(url, data={"csrf_token": self.token, **(data or {})}, **options)

            def sign_in(self, name, password=PASSWORD, url="/login", **options):
                options.setdefault("follow_redirects", False)
                response = self.submit(url, {"username": name, "password": password}, **options)
                self.token = None
                return response

            def read(self, url):
                response = self.get(url)
                assert response.status_code == 200, text_of(response)
                return text_of(response)

        self.store = store
        self.trouble = None
        self.app = create_app(store, lambda: self.trouble)
        self.app.testing = True
        self.app.jinja_env.bytecode_cache = COMPILED
        self.app.test_client_class = Client
        self._clients = {}

    def anonymous(self):
        return self.app.test_client()

    def add_user(self, name, role=None):
        from datastation.operations import users

        if name not in [user.name for user in users.all_users(self.store)]:
            users.add(self.store, "test", name, role or name, PASSWORD)

    def client(self, role):
        if role not in self._clients:
            self.add_user(role)
            self._clients[role] = self.anonymous()
            assert self._clients[role].sign_in(role).status_code == 303
        return self._clients[role]

    admin = property(lambda self: self.client("admin"))
    operator = property(lambda self: self.client("operator"))
    viewer = property(lambda self: self.client("viewer"))

    def job_id(self, name="members"):
        from datastation.operations.lookup import job_named

        with self.store.read() as db:
            return job_named(db, name).id


@pytest.fixture
def web(station):
    with station.store() as store:
        yield Web(store)
