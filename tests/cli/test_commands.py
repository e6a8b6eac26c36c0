"""The command line against a real service, with the mistakes that newcomers make."""

import json
from pathlib import Path

from tests.harness import CONTRACT, EXTERNAL, TRIAL, document, eventually


def as_json(done):
    return json.loads(done.stdout)


def test_the_example_study_runs_by_the_steps_that_init_prints(callshot, lab, project):
    callshot.run("init")
    assert "20" in callshot.run("check", "prereg/example.md").stdout
    project.commit()
    frozen = as_json(callshot.run("freeze", "prereg/example.md", "--json"))
    verdict = as_json(callshot.run("run", "example", "--wait", "--json"))

    assert (verdict["verdict"], verdict["sha256"]) == ("PASS", frozen["sha256"])
    assert json.loads(Path(frozen["receipt_file"]).read_text()) == frozen["receipt"]
    assert "PASS" in callshot.run("status").stdout
    assert callshot.run("trials", "example").stdout.startswith("arm,seed,error")
    assert "is PASS" in callshot.run("verdict", "example", "--expect", "NEGATIVE", status=1).stderr
    assert "exists" in callshot.run("init", status=1).stderr

    replication = as_json(callshot.run("run", "example", "--wait", "--json"))
    assert replication["comparison"]["identical"] == 20
    assert as_json(callshot.run("verdict", "example", "--json"))["run"] == verdict["run"]


def test_only_pushed_bytes_count_and_each_refusal_says_what_to_do(callshot, lab, project):
    project.commit({"README.md": "A project."})
    project.write({"plan.md": document(), "study/trial.py": TRIAL})
    assert "not committed" in callshot.run("freeze", "plan.md", status=1).stderr
    project.commit(push=False)
    assert "git push" in callshot.run("freeze", "plan.md", status=1).stderr
    project.push()
    freeze = project.head
    callshot.run("freeze", "../plan.md", cwd=project.path / "study")

    project.git("reset", "--soft", "HEAD~")
    project.commit(message="Squashed")
    refusal = callshot.run("run", "plan", "--json", status=1)
    assert as_json(refusal)["code"] == "not_a_descendant"
    assert "squash" in refusal.stderr

    project.git("merge", "--no-edit", freeze)
    project.push()
    project.write({"study/trial.py": "def run(trial):\n    return {'score': 0}\n"})
    run = callshot.run("run", "plan", "--wait")
    assert run.stderr.startswith("Only pushed bytes count")
    assert "study/trial.py" in run.stderr
    assert "Verdict: PASS" in run.stdout


def test_a_crashing_script_is_shown_then_mended_by_an_amendment(callshot, lab, project):
    project.plan(files={"study/trial.py": "def run(trial):\n    return {'score': scoer}\n"})
    callshot.run("freeze", "plan.md")

    stopped = callshot.run("run", "plan", "--wait", status=1)
    assert all(word in stopped.stdout for word in ("incomplete", "callshot logs plan", "amend"))
    assert "return {'score': scoer}" in stopped.stderr
    assert 'File "study/trial.py", line 2' in callshot.run("logs", "plan").stdout
    assert "scoer" in as_json(callshot.run("logs", "plan", "--attempt", 1, "--json"))[0]["log"]

    project.commit({"study/trial.py": TRIAL})
    assert "callshot amend" in callshot.run("run", "plan", status=1).stderr
    assert "study/trial.py" in callshot.run("amend", "plan", "-m", "Mend a typo").stdout
    verdict = callshot.run("run", "plan", "--wait").stdout
    assert all(word in verdict for word in ("Verdict: PASS", "Mend a typo", "Abandoned"))


def test_a_run_is_cancelled_and_resumed(callshot, lab, project, tmp_path):
    gate = tmp_path / "go"
    waits = f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)\n"
    project.plan(CONTRACT, {"study/trial.py": waits + TRIAL})
    callshot.run("freeze", "plan.md")
    run = as_json(callshot.run("run", "plan", "--json"))["id"]
    eventually(lambda: lab.get(f"runs/{run}")["attempts"])

    callshot.run("cancel", "plan", "--force", "-m", "Electrical inspection")
    assert "incomplete" in callshot.run("verdict", "plan", "--wait").stdout
    assert "Electrical inspection" in callshot.run("status", "plan").stdout
    gate.touch()
    verdict = callshot.run("resume", "plan", "-m", "Power is back", "--wait").stdout
    assert "Verdict: PASS" in verdict
    assert "killed" in verdict


def test_upload_passes_the_gate_then_stores_tables_and_files(callshot, lab, project):
    project.plan(EXTERNAL)
    callshot.run("freeze", "plan.md")
    project.write(
        {
            "first.csv": "arm,seed,score\nours,0,0.75\nours,1,0.75\n",
            "other.csv": "arm,seed,score\nbaseline,0,0.25\nours,1,0.5\n",
            "last.json": json.dumps(
                [{"arm": "baseline", "seed": s, "score": 0.25} for s in (0, 1)]
            ),
            "raw/day 1/counts.txt": "401 305",
        }
    )

    opening = callshot.run("upload", "plan", "first.csv", "-a", "raw", "--json")
    first = as_json(opening)
    assert "locks its plan" in opening.stderr
    assert (first["done"], first["artefacts"][0]["name"]) == (2, "raw/day 1/counts.txt")
    assert "Line 3" in callshot.run("upload", "plan", "other.csv", status=1).stderr
    assert "4 of 4" in callshot.run("upload", "plan", "first.csv", "last.json").stdout
    assert "self-reported" in callshot.run("verdict", "plan", "--expect", "PASS").stdout


def test_an_upload_after_a_pilot_says_how_to_open_the_confirmatory_run(callshot, lab, project):
    pilot = "  - {grid: {seed: 9}, pilot: true, metrics: [score]}\n"
    project.plan(EXTERNAL.replace("trials:\n", f"trials:\n{pilot}"))
    project.write({"real.csv": "arm,seed,score\nours,0,0.75\n"})
    callshot.run("freeze", "plan.md")
    callshot.run("run", "plan", "--kind", "pilot")
    assert "`callshot run plan`" in callshot.run("upload", "plan", "real.csv", status=1).stderr


def test_a_researcher_needs_an_admin_to_register_the_remote(callshot, lab, project):
    token = callshot.run("token", "create", "ada", "--role", "researcher").stdout.strip()
    project.plan(EXTERNAL)
    assert "repo add" in callshot.run("freeze", "plan.md", token=token, status=1).stderr

    callshot.run("repo", "add", "lab", project.remote)
    assert str(project.remote) in callshot.run("repo", "list", token=token).stdout
    callshot.run("freeze", "plan.md", token=token)
    callshot.run("publish", "plan", token=token)
    assert lab.anonymous.get("studies/plan").status_code == 200

    assert "ada" in callshot.run("token", "list").stdout
    callshot.run("token", "revoke", "ada")
    assert "revoked" in callshot.run("status", token=token, status=1).stderr


def test_a_lost_admin_token_is_replaced_on_the_server(callshot, lab, home):
    (home / "token").unlink()
    assert "CALLSHOT_TOKEN" in callshot.run("status", status=1).stderr

    callshot.run("token", "recover")

    assert "No studies yet" in callshot.run("status").stdout
    assert lab.admin.get("me").status_code == 401
    assert (home / "token").stat().st_mode & 0o777 == 0o600


def test_a_service_that_is_not_running_is_named(callshot, lab):
    callshot.service.kill_group()
    assert "callshot serve" in callshot.run("status", status=1).stderr


def test_a_second_service_on_one_home_is_refused(callshot, lab):
    assert "already running" in callshot.run("serve", "--port", 0, status=1).stderr
    assert "No studies yet" in callshot.run("status").stdout


def test_text_from_a_study_cannot_steer_the_terminal(callshot, lab, project):
    project.plan(files={"study/trial.py": "print('\\x1b]0;title\\x07')\n" + TRIAL})
    callshot.run("freeze", "plan.md")
    callshot.run("run", "plan", "--wait")
    printed = callshot.run("logs", "plan").stdout
    assert "]0;title" in printed
    assert "\x1b" not in printed
