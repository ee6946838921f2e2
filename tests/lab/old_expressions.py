"""Random expressions of Terraform 0.11, which mix its types as freely as it allowed."""

import re

_PLACE = re.compile(r"\b[SNDIJFBCLMA]\b")
VARIABLES = """
variable "on" { default = true }
variable "off" { default = false }
variable "word" { default = "true" }
variable "n" { default = 7 }
variable "minus" { default = -7 }
variable "digits" { default = "3" }
variable "half" { default = 2.5 }
variable "name" { default = "ab" }
variable "empty" { default = "" }
variable "given" {}
variable "names" { default = ["x", "3", ""] }
variable "ports" { default = [80, 443] }
variable "flags" { default = { a = true, b = false } }
variable "tags" {
  default {
    a = "one"
    b = 2
  }
}

locals {
  yes   = true
  same  = "${var.n == 7}"
  four  = 4
  twice = "${var.n * 2}"
  mixed = [true, 1, "${var.names}"]
}
"""
VALUES = "given = true\ntags {\n  c = false\n}\n"
# By what each can be used as. S is a string, I a whole number, F any number, B a bool, L a list,
# and M a map. A is any of the first four. N is an index and D a divisor. J and C may also be
# strings that 0.11 takes for a number and for a bool.
_FORMS = {
    "S": [
        *(
            '"a"',
            '"1"',
            '"true"',
            '"$$x %{y} \\"q\\""',
            "var.name",
            "var.empty",
            "var.on",
            "var.n",
            "var.half",
        ),
        *(
            "var.word",
            "var.given",
            "local.yes",
            "local.same",
            "local.twice",
            'var.tags["c"]',
            "var.ports[0]",
        ),
        *(
            '"${A}"',
            '"<${A}|${A}>"',
            "upper(A)",
            "element(L, N)",
            'lookup(M, "a", A)',
            'join("-", L)',
            "coalesce(A, A)",
        ),
        *(
            "jsonencode(L)",
            "jsonencode(M)",
            'format("%s/%03d", S, I)',
            "(B ? S : S)",
            'replace(A, "1", "one")',
            'lookup(var.flags, "b")',
        ),
    ],
    "N": ["0", "1", "2", "length(L)", "var.n", "var.on", "var.digits"],
    "D": ["2", "3", "var.n", "var.minus", "var.digits", "local.four", "var.on", '"010"'],
    "I": [
        "1",
        "7",
        "010",
        "length(L)",
        "ceil(F)",
        "(J + J)",
        "(J - J)",
        "J * J",
        "J / D",
        "J % D",
        "(-J)",
        "(B ? I : J)",
        "(B ? J : I)",
        "signum(J)",
    ],
    "J": ["I", "I", "D", "var.off", "local.twice", "var.ports[1]"],
    "F": [
        "1.5",
        "max(J, J)",
        "min(var.half, J)",
        "(F + J)",
        "(J * F)",
        "(F / 4)",
        "abs(J)",
        "(B ? F : J)",
        "pow(2, N)",
    ],
    "B": [
        "true",
        "false",
        "!C",
        "(C && C)",
        "(C || C)",
        "(S == A)",
        "(S != A)",
        "(I == J)",
        "(I == F)",
        "(B == C)",
        "(J < J)",
        "(F >= J)",
        "contains(L, A)",
        "(C ? B : C)",
    ],
    "C": [
        "B",
        "B",
        "var.on",
        "var.off",
        "var.word",
        "var.given",
        "local.yes",
        "local.same",
        '"1"',
        'var.flags["a"]',
    ],
    "L": [
        "var.names",
        "var.ports",
        "local.mixed",
        "list(S, S)",
        "concat(L, L)",
        "sort(L)",
        "distinct(L)",
        "values(M)",
        "keys(M)",
        'split("1", "a1${A}")',
        "coalescelist(compact(L), L)",
        'formatlist("%s!", L)',
    ],
    "M": [
        "var.tags",
        "var.flags",
        'map("a", A, "z", A)',
        "merge(M, M)",
        'zipmap(list("a"), list(S))',
    ],
    "A": ["S", "S", "I", "F", "B"],
}


def expression(random, kind, depth):
    """Near the bottom, the forms that hold no further expression are preferred."""
    forms = _FORMS[kind]
    simple = [form for form in forms if not _PLACE.search(form)]
    form = random.choice(simple if simple and depth <= 0 else forms)
    return _PLACE.sub(lambda found: expression(random, found[0], depth - 1), form)


def configuration(random, size):
    """Each value reaches its output in one of four ways: at once, or through a local value, a
    module or a resource."""
    texts, child = [VARIABLES], []
    for number in range(size):
        kind = random.choice("AAAALM")
        value = f'"${{{expression(random, kind, random.randint(1, 4))}}}"'
        way = random.choice(
            ["output", "local", "module", "resource"] if kind == "A" else ["output", "local"]
        )
        if way == "local":
            texts.append(f"locals {{\n  v{number} = {value}\n}}")
            value = f'"${{local.v{number}}}"'
        elif way == "module":
            texts.append(f'module "m{number}" {{\n  source = "./child"\n  v{number} = {value}\n}}')
            child.append(
                f'variable "v{number}" {{ default = {random.choice(["true", "0", chr(34) * 2])} }}\noutput "v{number}" {{ value = "${{var.v{number}}}" }}'
            )
            value = f'"${{module.m{number}.v{number}}}"'
        elif way == "resource":
            texts.append(
                f'resource "null_resource" "r{number}" {{\n  triggers {{\n    v = {value}\n  }}\n}}'
            )
            value = f'"${{null_resource.r{number}.triggers.v}}"'
        texts.append(f'output "v{number}" {{\n  value = {value}\n}}')
    return {
        "main.tf": "\n".join(texts) + "\n",
        "child/main.tf": "\n".join(child) + "\n",
        "terraform.tfvars": VALUES,
    }
