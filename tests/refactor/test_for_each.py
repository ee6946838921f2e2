import pytest

from lab.projects import refusal, rewritten

NAMES = 'variable "names" {}\n'


def block(name, *lines, kind="a_b"):
    return f'resource "{kind}" "{name}" {{\n' + "".join(f" {line}\n" for line in lines) + "}\n"


def converted(sk, text, *arguments):
    return rewritten(sk, {"main.tf": text}, "for-each", *arguments or ["a_b.c"])


@pytest.mark.parametrize(
    ("count", "for_each"),
    [
        ("length(var.names)", "toset(var.names)"),
        ('"${length(var.names)}"', "toset(var.names)"),
        ("local.count", "toset(var.names)"),
        ("var.on ? length(var.names) : 0", "toset(var.on ? var.names : [])"),
        ("var.names == null ? 0 : length(var.names)", "toset(var.names != null ? var.names : [])"),
        ("var.a || var.b ? 0 : length(var.names)", "toset(!(var.a || var.b) ? var.names : [])"),
    ],
)
def test_the_forms_of_count(sk, count, for_each):
    head = NAMES + "locals { count = length(var.names) }\n"
    after = converted(sk, head + block("c", f"count = {count}"))
    assert after["main.tf"] == head + block("c", f"for_each = {for_each}")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("var.names[count.index]", "each.value"),
        ('"x-${element(var.names, count.index)}"', '"x-${each.value}"'),
        ("count.index + 1", "index(var.names, each.value) + 1"),
        ("var.sizes[count.index]", "var.sizes[index(var.names, each.value)]"),
        ("var.names[count.index - 1]", "var.names[index(var.names, each.value) - 1]"),
        ("a_b.other[count.index].id", "a_b.other[index(var.names, each.value)].id"),
        ("[for count in var.a : count.index]", "[for count in var.a : count.index]"),
    ],
)
def test_uses_of_the_index(sk, old, new):
    head = NAMES + block("other", "count = 3")
    after = converted(sk, head + block("c", "count = length(var.names)", f"x = {old}"))
    assert after["main.tf"] == head + block("c", "for_each = toset(var.names)", f"x = {new}")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x = a_b.c[0].id", "x = a_b.c[var.names[0]].id"),
        ("x = a_b.c.1.id", "x = a_b.c[var.names[1]].id"),
        ("x = a_b.c[*].tags[0]", "x = [for name in var.names : a_b.c[name].tags[0]]"),
        ("x = a_b.c.*.tags[0]", "x = [for name in var.names : a_b.c[name].tags][0]"),
        ("x = a_b.c", "x = [for name in var.names : a_b.c[name]]"),
        ("x = length(a_b.c)", "x = length(a_b.c)"),
        (
            "x = [for name in var.a : a_b.c[*].tags[name]]",
            "x = [for name in var.a : [for item in var.names : a_b.c[item].tags[name]]]",
        ),
        ("x = a_b.c[a_b.c[0].next].id", "x = a_b.c[var.names[a_b.c[var.names[0]].next]].id"),
        ("depends_on = [a_b.c[0]]", "depends_on = [a_b.c]"),
    ],
)
def test_a_use_that_depends_on_order_keeps_its_value(sk, old, new):
    after = converted(sk, NAMES + block("c", "count = length(var.names)") + block("d", old))
    assert after["main.tf"].endswith(block("d", new))


def test_blocks_that_share_the_index_change_together(sk):
    count, keyed = "count = length(var.names)", "for_each = toset(var.names)"
    apart = block("apart", count, "x = var.names[count.index]")
    old = block("password", count) + block(
        "c", count, "x = element(a_b.password.*.result, count.index)"
    )
    new = block("password", keyed) + block("c", keyed, "x = a_b.password[each.key].result")
    old += block("key", "count = length(a_b.c)", "x = a_b.c[count.index].name")
    new += block("key", keyed, "x = a_b.c[each.key].name")
    after = converted(sk, NAMES + old + apart)
    assert after["main.tf"] == NAMES + new + apart
    assert after["migrations/0001-for-each-c.yaml"].count("list: var.names") == 3


@pytest.mark.parametrize(
    "source", ["var.names", "[terraform.workspace]", "data.a_b.c.names", 'split(",", file("a"))']
)
def test_a_list_that_may_differ_gets_no_blocks(sk, source):
    text = f"{NAMES}locals {{ names = {source} }}\n" + block("c", "count = length(local.names)")
    assert set(converted(sk, text)) == {"main.tf", "migrations/0001-for-each-c.yaml"}


def test_a_constant_list_gets_blocks_whose_keys_stay_text(sk):
    text = 'locals { names = ["a\\"b", "$${c}"] }\n' + block("c", "count = length(local.names)")
    trigger = "lifecycle { replace_triggered_by = [a_b.c[%s].id] }"
    after = converted(sk, text + block("d", trigger % 1))
    assert (
        after["moved.tf"]
        == 'moved {\n  from = a_b.c[0]\n  to   = a_b.c["a\\"b"]\n}\n\nmoved {\n  from = a_b.c[1]\n  to   = a_b.c["$${c}"]\n}\n'
    )
    assert after["main.tf"].endswith(block("d", trigger % '"$${c}"'))


def test_a_playbook_is_written_on_request(sk):
    text = 'locals { users = [{ name = "a" }] }\n' + block(
        "c", "count = length(local.users)", "x = local.users.*.name[count.index]"
    )
    after = converted(sk, text, "a_b.c", "--key", "name", "--playbook", "users.yaml")
    assert after["main.tf"].endswith(
        block(
            "c", "for_each = { for user in local.users : user.name => user }", "x = each.value.name"
        )
    )
    assert (
        set(after) == {"main.tf", "users.yaml"}
        and "list: 'local.users[*].name'" in after["users.yaml"]
    )


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        (block("c"), "cannot-rewrite", 1),
        (block("c", "count = 3"), "cannot-rewrite", 2),
        (block("c", 'count = length(["a", "a"])'), "unusable-keys", 2),
        (block("c", "count = length(a_b.d[*].id)") + block("d", "count = 2"), "unusable-keys", 2),
        (
            block("c", "count = length(var.a)") + 'variable "a" { sensitive = true }',
            "unusable-keys",
            2,
        ),
        (
            block("c", "count = length(var.a)") + 'variable "a" { type = list(object({})) }',
            "cannot-rewrite",
            2,
        ),
        (
            block(
                "c",
                "count = length(var.a)",
                'provisioner "local-exec" {',
                "when = destroy",
                "command = count.index",
                "}",
            ),
            "cannot-rewrite",
            5,
        ),
        (
            block("c", "count = length(var.a)")
            + block("d", "lifecycle { replace_triggered_by = [a_b.c[0]] }"),
            "cannot-rewrite",
            5,
        ),
    ],
)
def test_what_has_no_safe_keys_is_refused(sk, text, code, line):
    found = refusal(sk, {"main.tf": text}, "for-each", "a_b.c")
    assert (found["code"], found["where"]) == (code, f"main.tf:{line}")


def test_an_overridden_block_is_refused_by_name(sk):
    files = {
        "main.tf": block("c", "count = length(var.a)"),
        "my_override.tf": block("c", "x = count.index"),
    }
    assert refusal(sk, files, "for-each", "a_b.c")["where"] == "my_override.tf:1"


def test_a_list_that_a_unit_may_override_gets_no_blocks(sk):
    sk.run("git", "init", "-q")
    files = {
        "m/main.tf": 'locals { names = ["a"] }\n' + block("c", "count = length(local.names)"),
        "prod/terragrunt.hcl": 'terraform {\n  source = "../m"\n}\n',
        "prod/names_override.tf": 'locals { names = ["p"] }\n',
    }
    assert refusal(sk, files, "for-each", "a_b.c", "--dir", "m")["code"] == "other-callers"


def test_a_list_may_be_null_while_its_condition_is_false(sk):
    after = converted(
        sk,
        NAMES
        + block("c", "count = var.on ? length(var.names) : 0")
        + block("d", "x = a_b.c[*].id"),
    )
    assert "[for name in(var.on ? var.names : []) : a_b.c[name].id]" in after["main.tf"]
