"""What looks like code inside a string, a heredoc or a comment is read as it was written."""

import json

import pytest

from lab.states import ids, resource, state
from lab.terraform import Terraform

NUMBERS = 'locals {\n  a = 1e3\n  b = [1,2E+2,-3e-1]\n  c=4e2*5e1 # 6e6 "\n}\n'


@pytest.mark.slow
@pytest.mark.parametrize("numbers", ["locals {\n  a = 1e3\n}\n", NUMBERS], ids=["one", "many"])
def test_a_backends_setting_with_an_exponent_in_it(sk, numbers):
    backend = 'terraform {\n  backend "local" {\n    path = "run 2e5 x"\n  }\n}\n'
    tf = Terraform(sk, "1.15").write(f'{numbers}{backend}resource "terraform_data" "a" {{}}\n')
    tf.init().apply()
    (tf.path / ".terraform/terraform.tfstate").unlink()  # As in a fresh clone.
    assert sk.one("list")["location"] == "run 2e5 x"


@pytest.mark.slow
@pytest.mark.parametrize("path", ['"../run 2e5 x"', "trimspace(<<E\n../run 2e5 x\nE\n)"])
def test_a_reader_whose_source_has_an_exponent_in_its_name(sk, path):
    backend = 'terraform {\n  backend "local" {\n    path = "../run 2e5 x"\n  }\n}\n'
    source = Terraform(sk, "1.15", "source").write(backend, "backend.tf")
    source.write('output "o" { value = 1 }').init().apply().write('output "o" { value = 2 }')
    Terraform(sk, "1.15", "reader").write(
        'locals {\n  a = 1e3\n}\ndata "terraform_remote_state" "s" {\n  backend = "local"\n'
        f"  config = {{\n    path = {path}\n  }}\n}}\n"
        'resource "terraform_data" "user" {\n'
        "  triggers_replace = data.terraform_remote_state.s.outputs.o\n}\n"
    ).apply()
    flags = "-s", "source", "--reader", "reader", "--binary", source.binary
    said = sk.refuses("plan", sk.playbook("sync_outputs: {}"), *flags)
    assert "replace terraform_data.user" in said


@pytest.mark.parametrize("key", ["run 2e5 x", "[1e3]", "stage=env.NAME"])
def test_a_migrations_key_is_converted_as_it_is(sk, key):
    path = sk.write("terraform.tfstate", state(resource("t.a", 0)))
    action = json.dumps(f"""mv t.a[0] 't.a["{key}"]'""")
    text = f'migration "state" "m" {{\n n = 1e3\n dir = env.DIR\n actions = [{action}]\n}}\n'
    playbook = sk("convert", "tfmigrate", sk.write("m.hcl", text)).stdout
    assert '--state "$DIR"' in playbook
    sk("apply", sk.write("m.yaml", playbook), "--yes")
    assert list(ids(path.read_bytes())) == [f't.a["{key}"]']
