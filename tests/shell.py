"""A notebook's kernel in the tests' process, where it shares their imports and compiled code."""

import contextlib
import sys
from types import SimpleNamespace


@contextlib.contextmanager
def notebook_shell():
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output
    from nbformat.v4 import new_output
    from traitlets.config import Config

    from companion.emulator import magic

    main = sys.modules["__main__"]
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.display_formatter.active_types = shell.display_formatter.format_types
    magic.register()  # which importing it does, in a notebook
    errors = []
    shell._showtraceback = lambda kind, error, lines: errors.append(
        SimpleNamespace(ename=kind.__name__, evalue=str(error), traceback=lines)
    )

    def run_cell(text):
        errors.clear()
        with capture_output() as shown:
            shell.run_cell(text, store_history=True)
        streams = {"stdout": shown.stdout, "stderr": shown.stderr}
        return [
            *(new_output("stream", name=name, text=text) for name, text in streams.items() if text),
            *(new_output("display_data", x.data, metadata=x.metadata or {}) for x in shown.outputs),
            *(new_output("error", **vars(error)) for error in errors),
        ]

    try:
        yield run_cell
    finally:
        shell.reset()
        shell.cleanup()
        InteractiveShell.clear_instance()
        sys.modules["__main__"] = main
