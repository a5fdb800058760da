"""Logins by OS password, which end for good on logging out or when the password changes.

JupyterHub's cookie holds the user's `cookie_id`, which it never changes. Here that id starts with a
digest of the password that it was issued under, and ending the logins replaces it.
"""

import hashlib
import secrets
from pathlib import Path
from typing import Any

from jupyterhub.auth import PAMAuthenticator
from jupyterhub.handlers import BaseHandler, LogoutHandler

# JupyterHub 6.1 reads this on refusing a stale cookie, but sets it only for tokens.
BaseHandler._token_authenticated = False


def _password_digest(name: str) -> str:
    entries = Path("/etc/shadow").read_bytes().splitlines()
    own = [entry for entry in entries if entry.startswith(f"{name}:".encode())]
    return hashlib.sha256(b"".join(own)).hexdigest()


async def _end_logins(handler: Any, user: Any) -> None:
    user.orm_user.cookie_id = _password_digest(user.name) + secrets.token_hex()
    for token in list(user.api_tokens):
        if not token.match(user.spawner.api_token):  # a server that is starting needs its own
            handler.db.delete(token)
    handler.db.commit()
    if user.spawner.ready:  # it remembers logins for a while, and its open sockets for ever
        await handler.stop_single_user(user)


class _Logout(LogoutHandler):
    async def handle_logout(self) -> None:
        if self.current_user:
            await _end_logins(self, self.current_user)


class LearnerAuthenticator(PAMAuthenticator):
    async def authenticate(self, handler: Any, data: dict[str, str]) -> str | None:
        name = self.normalize_username(data["username"])  # JupyterHub lowers it only after PAM
        return await super().authenticate(handler, data | {"username": name})

    async def refresh_user(self, user: Any, handler: Any = None) -> bool:
        if user.cookie_id.startswith(_password_digest(user.name)):
            return True
        await _end_logins(handler, user)
        return False

    async def run_post_auth_hook(self, handler: Any, authentication: Any) -> Any:
        """Before the new cookie is set, so that it is issued under today's password."""
        await self.refresh_user(handler.user_from_username(authentication["name"]), handler)
        return await super().run_post_auth_hook(handler, authentication)

    def get_handlers(self, app: Any) -> list[tuple[str, type]]:
        return [("/logout", _Logout)]
