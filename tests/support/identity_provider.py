"""Serves Canaille, an OpenID Connect provider, on loopback, and prints its address.

Its one user, ann of the group "hosts", is always signed in. It runs apart, as it takes over the process's logging.
"""

import os
from datetime import UTC, datetime

from flask import g
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server


def provider_at(host):
    from canaille import create_app
    from canaille.app import models
    from canaille.app.session import UserSession
    from canaille.backends import Backend

    key = RSAKey.generate_key(2048, auto_kid=True).as_dict(private=True)
    app = create_app(
        config={
            "SECRET_KEY": "only for tests",
            "SERVER_NAME": host,
            "PREFERRED_URL_SCHEME": "http",
            "CANAILLE": {"DATABASE": "memory", "ACL": {"DEFAULT": {"PERMISSIONS": ["use_oidc"]}}},
            "CANAILLE_OIDC": {"DYNAMIC_CLIENT_REGISTRATION_OPEN": True, "ACTIVE_JWKS": [key]},
        }
    )
    with app.app_context():
        ann = models.User(user_name="ann", family_name="Lee", formatted_name="Ann Lee")
        Backend.instance.save(ann)
        Backend.instance.save(models.Group(display_name="hosts", members=[ann]))

    @app.before_request
    def sign_in():
        user = Backend.instance.get(models.User, user_name="ann")
        g.session = UserSession(user=user, last_login_datetime=datetime.now(UTC))

    return app


if __name__ == "__main__":
    os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"  # it has no certificate
    server = make_server("127.0.0.1", 0, None, threaded=True)
    server.app = provider_at(f"127.0.0.1:{server.server_port}")
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
