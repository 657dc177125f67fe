import signal

from core.toy_workspace import is_gone, until


def command(run, inputs=(), outputs=("out.toy",), **keys):
    return {"rule": "command", "run": run, "inputs": inputs, "outputs": outputs, **keys}


def test_it_sees_only_its_inputs_at_their_relative_paths(toy):
    toy.write("p/data/one", "1")
    toy.write("p/undeclared", "")
    toy.write("p/list.sh", "#!/bin/sh\ncd ..; find . -type f ! -name out.toy | sort; echo $GIVEN $HIDDEN")
    toy.environment.update(GIVEN="given", HIDDEN="hidden")
    inputs = ["list.sh", "data/", "../b.toy", "//:a", ":first"]
    run = (
        "./list.sh > out.toy; mkdir more; ln -s ../data/one more/link; echo $(location //:a.toy) > more/where"
    )
    second = command(run, [*inputs, "//:a.toy"], ["more", "out.toy"], env=["GIVEN"])
    toy.targets(
        {"first": command("touch sub/made", (), ["sub/made"]), "t": second, "m": {"source": ":t"}}, "p"
    )
    build = toy.build("//p:m")
    assert build.exit_code == 0, build.stderr
    seen = "./a.toy ./a.txt ./b.toy ./p/data/one ./p/first/sub/made ./p/list.sh given"
    assert sorted(toy.text("p/m").split()) == sorted(seen.split())
    assert [toy.published()[f"p/t/more/{name}"] for name in ("link", "where")] == [b"1", b"../a.toy\n"]


def test_an_unchanged_output_stops_the_rebuild(toy):
    toy.write("train.py", "open('out.toy', 'w').write('trained')")
    bundle = {"rule": "bundle", "contents": [":m"]}
    toy.targets({"t": command("python train.py", ["train.py"]), "m": {"source": ":t"}, "z": bundle})
    toy.build("//:z")
    toy.write("train.py", "open('out.toy', 'w').write('trained')  # A comment.")
    build = toy.build("//:z")
    assert (build.ran, toy.text("m")) == (["rules.command"], "trained")
    assert "rebuilding //:t: train.py changed" in build.stderr


def test_failures_and_mistakes(toy):
    cases = {
        "status 1\nlast words": command("echo last words >&2\nfalse\ntouch out.toy"),
        "did not write its output out.toy": command("touch other.toy"),
        "outside the scratch folder": command("true", outputs=["../out"]),
        "is or holds an input": command("true", ["a.toy"], ["a.toy"]),
        "cannot publish `t4/d/x`": command("true", outputs=["d", "d/x"]),
        "is not an input": command("cat $(location a.toy)"),
        "no-break space": command("touch\xa0out.toy"),
        "needs `outputs`": command("true", outputs=[]),
        "not a variable's name": command("true", env=["TOKEN=s3cret"]),
    }
    toy.targets({f"t{number}": target for number, target in enumerate(cases.values())})
    build = toy.build("-k", "//...")
    for words, target in zip(cases, build.json["targets"], strict=True):
        assert words in target["error"]["message"]
    assert "it wrote other.toy" in build.stderr and "s3cret" not in build.stderr
    assert "last words" in (toy.root / build.target("//:t0")["error"]["log"]).read_text()


def test_an_interrupt_stops_it(toy, tmp_path):
    mark = tmp_path / "pid"
    toy.targets({"t": command(f"sleep 120 & echo $! > {mark}.new; mv {mark}.new {mark}; wait")})
    with toy.start("//:t") as running:
        until(mark.exists)
        running.send_signal(signal.SIGINT)
        running.communicate()
    assert running.returncode == 130
    until(lambda: is_gone(int(mark.read_text())))
