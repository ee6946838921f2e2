"""Small random configurations, and random refactorings of them."""

import re

WORDS = ("ann", "bob", "cy", "dee", "eve", 'say \\"hi\\"', "$${x}", "é ü", "0")
CHILD = """variable "names" {
  type = list(string)
}

variable "seed" {}

resource "terraform_data" "inner" {
  count = length(var.names)
  input = [var.names[count.index], var.seed]
}

output "ids" {
  value = terraform_data.inner[*].id
}
"""


class Generator:
    def __init__(self, random):
        self.random, self.blocks, self.values = random, [], ['"plain"', "var.secret", "path.module"]
        self.counted = {}  # The list of each block that has one.

    def names(self):
        chosen = self.random.sample(WORDS, self.random.randint(1, 3))
        return "[" + ", ".join(f'"{word}"' for word in chosen) + "]"

    def files(self):
        objects = '[{ name = "z", size = 1 }, { name = "y", size = 2 }]'
        head = [
            f'variable "names" {{\ntype = list(string)\ndefault = {self.names()}\n}}\n',
            'variable "secret" {\ntype = string\nsensitive = true\n}\n',
            'variable "on" {\ntype = bool\n}\n',
            f"locals {{\nzones = {self.names()} # In order.\nusers = {objects}\n}}\n",
        ]
        for number in range(self.random.randint(4, 7)):
            self.random.choice([self.resource] * 4 + [self.local, self.call])(f"n{number}")
        for number in range(2):
            self.blocks.append(
                f'output "o{number}" {{\nvalue = {self.value()}\nsensitive = true\n}}\n'
            )
        self.random.shuffle(self.blocks)
        return {
            "main.tf": "\n".join(head + self.blocks[::2]),
            "more.tf": "\n".join(self.blocks[1::2]),
            "terraform.tfvars": "on = true\n",
            "child/main.tf": CHILD,
        }

    def value(self, more=()):
        one, other = (self.random.choice([*self.values[-8:], *more, *more]) for _ in range(2))
        return self.random.choice(
            [
                one,
                f"[{one}, {other}]",
                f"{{\na = {one} # A remark.\nlonger = {other}\n}}",
                f'"x-${{jsonencode({one})}}"',
                f"[for each_one in [{one}] : [each_one, {other}]]",
                f"(var.on ? jsonencode({one}) : null)",
                f"trimspace(<<-EOT\n  %{{for v in [{one}]}}${{jsonencode(v)}}%{{endfor}}\nEOT\n)",
            ]
        )

    def local(self, name):
        self.blocks.append(f"locals {{\n# About {name}.\n{name} = {self.value()}\n}}\n")
        self.values.append(f"local.{name}")

    def call(self, name):
        names = self.random.choice(["var.names", "local.zones"])
        self.blocks.append(
            f'module "{name}" {{\nsource = "./child"\nnames = {names}\nseed = {self.value()}\n}}\n'
        )
        self.values += [f"module.{name}.ids", f"module.{name}.ids[0]"]

    def resource(self, name):
        address, lines, own = f"terraform_data.{name}", [], []
        kind = self.random.choice(
            ["one", "each", "var.names", "var.names", "local.zones", "local.users"]
        )
        uses = [f"{address}.id", f"{address}.input"]
        if kind == "each":
            lines, own = ["for_each = toset(local.zones)"], ["each.key"]
            uses = [f"{address}[local.zones[0]].id", f"values({address})[*].id"]
        elif kind != "one":
            forms = [f"length({kind})", f"var.on ? length({kind}) : 0"]
            lines = [f"count = {self.random.choice(forms)}"]
            own = [f"{kind}[count.index]", f"element({kind}, count.index)", "count.index + 1"]
            for other in (each for each, source in self.counted.items() if source == kind):
                own += [
                    f"{other}[count.index].id",
                    f"element({other}.*.id, count.index)",
                    f"{other}.*.id[count.index]",
                ]
            uses = [
                f"{address}[*].id",
                f"{address}[0].id",
                f"{address}.*.id[0]",
                f"length({address})",
                f"[for r in {address} : r.id]",
            ]
            self.counted[address] = kind
        lines.append(f"input = {self.value(own)}")
        earlier = re.findall(r"terraform_data\.n\d", " ".join(self.values))
        if earlier and self.random.random() < 0.25:
            lines.append(f"depends_on = [{self.random.choice(earlier)}]")
        self.blocks.append(
            f'# The {name}.\nresource "terraform_data" "{name}" {{\n' + "\n".join(lines) + "\n}\n"
        )
        self.values += self.random.sample(uses, 2)


def random_refactoring(random, folder, number):
    """The arguments of one that names what the code has now."""
    text = "".join(path.read_text() for path in sorted(folder.glob("*.tf")))
    blocks = [
        f"terraform_data.{name}" for name in re.findall(r'^resource "\w+" "(\w+)"', text, re.M)
    ]
    blocks += [f"module.{name}" for name in re.findall(r'^module "(\w+)"', text, re.M)]
    counted = re.findall(r'"terraform_data" "(\w+)" \{\s+count += .*?([\w.]+)\)', text)
    values = sorted(set(re.findall(r"\b(?:local\.\w+|var\.names|var\.on)\b", text)))
    some = random.sample(blocks, min(len(blocks), random.randint(1, 2)))
    old = random.choice([*blocks, *values] or ["var.on"])
    choices = [["rename", old, f"{old}_{number}"]]
    if some:
        choices += [
            ["extract", *some, "--module", f"m{number}"],
            ["split", *some, "--into", f"../s{number}"],
        ]
    if counted:
        name, source = random.choice(counted)
        choices += [
            ["for-each", f"terraform_data.{name}", *["--key", "name"] * ("users" in source)]
        ] * 2
    return random.choice(choices)
