import hashlib
import json
import zipfile

from core.toy_workspace import ToyWorkspace


def declare(toy, **options):
    toy.write("p/labels.txt", "cat\n")
    model = {"source": "../a.toy", "options": {"layout": "folder", **options}}
    toy.targets({"m": model, "release": {"rule": "bundle", "contents": [":m", "labels.txt"]}}, "p")
    return toy


def test_it_holds_build_outs_files_with_a_manifest_and_is_reproducible(toy, tmp_path):
    (path,) = declare(toy).build("//p:release").outputs("//p:release")
    with zipfile.ZipFile(path) as archive:
        packed = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(packed.pop("manifest.json"))
    published = {name: content for name, content in toy.published().items() if name.startswith("p/m.")}
    assert packed == {**published, "p/labels.txt": b"cat\n"}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in packed.items()}
    assert {file["path"]: file["sha256"] for file in manifest["files"]} == digests
    assert [(each["label"], each["check"]) for each in manifest["targets"]] == [("//p:m", {"status": "off"})]
    other = declare(ToyWorkspace(tmp_path / "other"))
    assert other.build("//p:release").outputs("//p:release")[0].read_bytes() == path.read_bytes()


def test_a_failed_check_leaves_no_bundle(toy):
    declare(toy).build("//p:release")
    build = declare(toy, fault="check").build("-k", "//p:release")
    assert (build.exit_code, build.target("//p:release")["status"], toy.published()) == (3, "skipped", {})
