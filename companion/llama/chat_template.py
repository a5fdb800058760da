"""The text in which an instruct model was trained to see a question."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NoReturn

from companion.llama.files import Folder

TEMPLATE, SETTINGS, OLD_TOKENS = (
    "chat_template.jinja", "tokenizer_config.json", "special_tokens_map.json"
)  # fmt: skip


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


@dataclass(frozen=True)
class ChatTemplate:
    """Its files are parsed only for a question, so a fault in them does not stop plain text."""

    files: dict[str, bytes]

    @classmethod
    def of(cls, folder: Folder) -> "ChatTemplate":
        names = filter(folder.find, (TEMPLATE, SETTINGS, OLD_TOKENS))
        return cls({name: folder.read(name, Path.read_bytes) for name in names})

    def around(self, question: str) -> str | None:
        """The question as a user's turn, and the start of the answer. None with no template."""
        try:
            return self._render(question)
        except Exception as error:  # a template is a program, and can raise anything
            raise ValueError(f"the model's chat template cannot be used: {error}") from None

    def _render(self, question: str) -> str | None:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        old, new = (json.loads(self.files.get(name, b"{}")) for name in (OLD_TOKENS, SETTINGS))
        source = self.files.get(TEMPLATE, b"").decode("utf-8-sig") or new.get("chat_template")
        if isinstance(source, list):
            source = {each["name"]: each["template"] for each in source}.get("default")
        if not source:
            return None
        special_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in [*old.items(), *new.items()]
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        sandbox = ImmutableSandboxedEnvironment(  # the template is a stranger's code
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        return sandbox.from_string(source).render(
            special_tokens, messages=[{"role": "user", "content": question}], tools=None,
            documents=None, add_generation_prompt=True, raise_exception=_refuse,
            strftime_now=datetime.now().strftime,
        )  # fmt: skip
