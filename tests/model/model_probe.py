"""Runs the program built from probe.cpp."""

import json
import os
import subprocess
from pathlib import Path

BUILD = Path(os.environ.get("SWAFLOW_BUILD", Path(__file__).parents[2] / "build"))


def probe(*args, **env):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    command = [BUILD / "bin/model_probe", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, env=inherited | env, timeout=300)


def output(*args, **env):
    done = probe(*args, **env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows(*args, **env):
    return [json.loads(line) for line in output(*args, **env).splitlines()]


def refusal(*args, **env):
    done = probe(*args, **env)
    assert done.returncode == 1, done.stderr
    return done.stderr
