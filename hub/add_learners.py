"""Make an account for each new name in a roster, and print its name and password."""

import argparse
import grp
import os
import pwd
import re
import secrets
import subprocess
import sys
from pathlib import Path

LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # none looks like another on paper


def new_names(roster: Path, group: str) -> list[str]:
    """Check the whole roster, so that a mistake in it makes no account at all."""
    names = [line.strip() for line in roster.read_text("utf-8-sig").splitlines() if line.strip()]
    groups = {entry.gr_name: entry.gr_mem for entry in grp.getgrall()}
    taken = {entry.pw_name for entry in pwd.getpwall()} | {*groups, group}
    new = [name for name in names if name not in groups.get(group, [])]
    for name in new:
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name):  # logins.py lowers what is typed
            raise ValueError(f"{name!r} must be a-z, then at most 31 of a-z, 0-9, _ and -")
        if name in taken:
            raise ValueError(f"{name!r} already names a group, or an account outside {group}")
        if new.count(name) > 1:
            raise ValueError(f"{name!r} is in the roster twice")
    return new


def add_learner(name: str, group: str, homes: Path) -> str:
    """Give the new account's password."""
    password = "-".join("".join(secrets.choice(LETTERS) for _ in range(4)) for _ in range(3))
    home = ["--create-home", "--base-dir", str(homes), "--key", "HOME_MODE=0700"]
    subprocess.run(["useradd", *home, "--groups", group, "--shell", "/bin/bash", name], check=True)
    subprocess.run(["chpasswd"], input=f"{name}:{password}\n", text=True, check=True)
    return password


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roster", type=Path, help="a text file with one account name a line")
    parser.add_argument("--homes", type=Path, default="/home", help="(default: /home)")
    options, group = parser.parse_args(), os.environ.get("HUB_GROUP", "learners")
    try:
        if os.geteuid() != 0:
            raise PermissionError("only root can make accounts")
        names = new_names(options.roster, group)
        subprocess.run(["groupadd", "--force", group], check=True)
        for name in names:
            print(name, add_learner(name, group, options.homes.resolve()), flush=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"add_learners: {error}")


if __name__ == "__main__":
    main()
