import base64
import hashlib
import json

from rules.web_server import WebServer

CONTENT = b"fetched\n"
DIGEST = hashlib.sha256(CONTENT).hexdigest()
COMMIT = "c" * 40


def fetch(**keys):
    return {"rule": "fetch", **keys}


def assert_keeps_secrets(toy, build):
    files = [path for folder in (toy.cache_dir, toy.root / "build-out") for path in folder.rglob("*")]
    left = [f"{build.stderr}{build.json}".encode(), *(path.read_bytes() for path in files if path.is_file())]
    assert not any(b"s3cret" in content for content in left)


def test_it_retries_feeds_a_model_and_then_works_offline(toy, server):
    cut_short = (200, {"Content-Length": 99}, b"fet")
    server.files["/m.toy"] = [(503, {}, b""), cut_short, (200, {}, CONTENT)]
    toy.targets({"base": fetch(url=f"{server.url}/m.toy", sha256=DIGEST.upper()), "m": {"source": ":base"}})
    build = toy.build("//:m")
    assert (toy.text("m"), build.outputs("//:base")) == ("fetched\n", [toy.root / "build-out/base/m.toy"])
    assert "trying again" in build.stderr and "m.toy: 8 B of 8 B" in build.stderr
    toy.command("clean")
    assert (toy.build("//:m").ran, toy.text("m"), len(server.requests)) == ([], "fetched\n", 3)


def test_a_wrong_digest_shows_both_and_a_missing_one_the_line_to_paste(toy, server):
    server.files["/m.toy"] = CONTENT
    url = f"{server.url}/m.toy"
    targets = {
        "wrong": fetch(url=url, sha256="0" * 64),
        "missing": fetch(url=url),
        "absent": fetch(url=url + "2"),
    }
    toy.targets(targets)
    wrong = toy.build("//:wrong")
    assert (wrong.exit_code, DIGEST in wrong.stderr, "0" * 64 in wrong.stderr) == (1, True, True)
    others = toy.build("-k", "//:missing", "//:absent")
    assert others.target("//:missing")["error"]["hint"].endswith(f"\nsha256: {DIGEST}")
    assert ("404 Not Found" in others.stderr, len(server.requests), toy.published()) == (True, 3, {})


def test_credentials_reach_their_server_and_nothing_else(toy, server):
    def declare(secret):
        address = server.url.replace("//", f"//me:{secret}@")
        keys = {
            name: fetch(url=f"{address}/{name}?token={secret}", sha256=DIGEST) for name in ("moved", "gone")
        }
        toy.targets(keys)

    with WebServer() as other:
        other.files["/file"] = CONTENT
        server.files["/moved"] = [(302, {"Location": f"{other.url}/file?signature=s3cret"}, b"")]
        declare("s3cret")
        build = toy.build("-k", "-v", "//...")
    login = "Basic " + base64.b64encode(b"me:s3cret").decode()
    assert ("/moved?token=s3cret", login) in server.requests
    assert other.requests == [("/file?signature=s3cret", None)]
    assert [target["status"] for target in build.json["targets"]] == ["built", "failed"]
    assert_keeps_secrets(toy, build)
    declare("another")
    assert toy.build("//:moved").ran == []


def test_it_goes_through_a_proxy_and_names_one_that_is_at_fault(toy, server):
    with WebServer() as origin:
        url = f"{origin.url}/m.toy"
        server.files[url] = [(407, {}, b""), (200, {}, CONTENT)]
        toy.targets({"m": fetch(url=url, sha256=DIGEST)})
        for proxy in (server.url.replace("http", "socks5"), server.url):
            toy.environment.update(no_proxy="", NO_PROXY="", http_proxy=proxy)
            assert "$http_proxy" in toy.build("//:m").target("//:m")["error"]["hint"]
        assert (toy.build("//:m").outputs("//:m")[0].read_bytes(), origin.requests) == (CONTENT, [])


def test_a_repository_at_a_revision(toy, server):
    files = [{"rfilename": "sub/m.toy", "lfs": {"sha256": DIGEST}}, {"rfilename": "unwanted.bin"}]
    for revision in ("main", COMMIT):
        listing = json.dumps({"sha": COMMIT, "siblings": files}).encode()
        server.files[f"/api/models/o/r/revision/{revision}"] = listing
    server.files[f"/o/r/resolve/{COMMIT}/sub/m.toy"] = CONTENT
    toy.environment.update(HF_ENDPOINT=server.url, HF_TOKEN="s3cret")
    repository = fetch(huggingface="o/r", include=["sub/"])
    variants = {"pinned": {"revision": COMMIT}, "branch": {"revision": "main"}}
    toy.targets({"r": {**repository, "variants": variants}, "m": {"source": ":r_pinned/sub/m.toy"}})
    build = toy.build("-k", "//...")
    assert (toy.text("m"), build.target("//:r_pinned")["warnings"]) == ("fetched\n", [])
    assert [name for name in toy.published() if name.startswith("r_pinned/")] == ["r_pinned/sub/m.toy"]
    assert f"revision: {COMMIT}" in build.target("//:r")["error"]["hint"]
    assert f"revision: {COMMIT}" in build.target("//:r_branch")["warnings"][0]
    assert {login for _, login in server.requests} == {"Bearer s3cret"}
    assert_keeps_secrets(toy, build)


def test_mistakes_are_found_before_any_request(toy, server):
    url = f"{server.url}/m.toy"
    cases = {
        "either `url` or `huggingface`": fetch(),
        "not a valid URL": fetch(url="ftp://me:s3cret@127.0.0.1/m"),
        "not a SHA-256": fetch(url=url, sha256="9f86d0..."),
        "no file name": fetch(url=url, filename="../m"),
        "goes with `huggingface`": fetch(url=url, revision="main"),
        "not a repository's name": fetch(huggingface="../api"),
    }
    toy.targets({f"t{number}": target for number, target in enumerate(cases.values())})
    build = toy.build("-k", "//...")
    for words, target in zip(cases, build.json["targets"], strict=True):
        assert words in target["error"]["message"]
    assert (build.exit_code, server.requests) == (2, [])
    assert_keeps_secrets(toy, build)
