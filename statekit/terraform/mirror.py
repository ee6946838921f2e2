"""A scratch copy of a Terraform folder, whose backend is a local file that statekit fills.

`-state=FILE` is no substitute: with a remote backend, `plan` ignores it and `import` writes
the real state.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from statekit.address.model import ModulePath, ResourceAddress
from statekit.backends.local import state_file
from statekit.config.evaluated import Evaluated
from statekit.config.files import configuration_files, is_override
from statekit.errors import StatekitError
from statekit.hcl import writing
from statekit.state.model import version_tuple
from statekit.state.remote_state import Reading
from statekit.state.text import Fields
from statekit.terraform import arguments, providers
from statekit.terraform.binary import (
    Binary,
    BinaryError,
    Program,
    find_binary,
    is_terragrunt,
    is_tofu,
)
from statekit.terraform.empty_plan import as_an_empty_plan
from statekit.terraform.error_text import in_the_users_terms, is_about_installing
from statekit.terraform.linked_tree import keep_module_paths, link_tree, make_writable
from statekit.terraform.narrowing import Narrowing
from statekit.terraform.overlay import Overlay
from statekit.terraform.plan import TerraformPlan
from statekit.terraform.plan_cache import KeptPlan, PlanCache, digest_of, files_under
from statekit.terraform.remote_states import TYPE, RemoteStateBlock, find_blocks
from statekit.terraform.terragrunt import serving, shim
from statekit.terraform.terragrunt.probe import cache_of
from statekit.terraform.terragrunt.scratch_run import ScratchRun
from statekit.terraform.terragrunt.unit import Unit
from statekit.terraform.workdir import Workdir

TREE = "tree"  # In the scratch folder.
_SETTINGS = ("*.hcl", "*.tfvars", "*.yaml", "*.yml")
_QUESTION = "statekit_question"
_CANDIDATE = ".statekit-candidate"
_DETAILED = "-detailed-exitcode"
_FIRST_LOCK_FILE = (0, 14)
_NAMES_WHAT_IT_READS = (1, 2)  # The first release whose plan lists each data source.


class InitError(BinaryError):
    """`init` failed in the copy."""


def _last_override(folder: Path) -> Path:
    """Of several override files the last one wins, so a new one is named after the last."""
    last = max((p.name for p in configuration_files(folder) if is_override(p)), default="zzz")
    return folder / f"{last}_statekit_override.tf"


class Mirror:
    def __init__(
        self,
        source: Path | Unit,
        workspace: str,
        program: str | None,
        given: Sequence[str],
        scratch: Path,
        overlay: Overlay | None = None,
        home: Unit | None = None,
        added: Mapping[str, str] | None = None,
    ) -> None:
        """With an overlay, `source` is in the tree that it has built, and `home` is the user's
        own unit. `added` goes into the environment of a plain folder."""
        self._added = added or {}
        self._environment = {**os.environ, **self._added}
        self.unit = source if isinstance(source, Unit) else None
        self.folder = source.folder if isinstance(source, Unit) else source.resolve()
        self._overlay, unit = overlay, home or self.unit
        self._home = (
            unit.workdir if unit else Workdir(overlay.home if overlay else self.folder, self._added)
        )
        self.workspace, self.scratch = workspace, scratch
        self.program, self.given = program, arguments.checked(given)
        self.may_download = bool(self.unit)  # As Terragrunt's own automatic init would.
        self.takes_decrypted_states = False
        self.is_for_0_12 = False
        self.usual_programs: Sequence[str] = ()  # In place of the folder's, if none is named.
        self.cache: PlanCache | None = None
        self.has_reused_a_plan = False
        self.plugin_dirs: Sequence[Path] = ()
        # A hook may run an `init` of its own, which could write through the links.
        self.lends_providers = not (self.unit and self.unit.has_hooks)
        self._is_initialised = False
        self._overrides: list[Path] = []
        self._terragrunt = self.unit and ScratchRun(self.unit, program, workspace, scratch)
        self._backend = {
            "path": str(scratch / "candidate.tfstate"),
            "workspace_dir": str(scratch / "workspaces"),
        }
        self._state = state_file(self._backend, workspace, scratch)

    @cached_property
    def _binary(self) -> Binary:
        """Terraform or OpenTofu itself, in the copy."""
        if self.unit and self._terragrunt:
            program, copy = self.unit.program, self._terragrunt.download()
            for copied in [*copy.glob("*.tfstate"), *copy.glob("*.tfstate.backup")]:
                copied.unlink()  # Or init would ask to migrate it.
            shutil.rmtree(copy / "terraform.tfstate.d", ignore_errors=True)
        elif self._overlay:
            program, copy = self.program_path, self.folder
            self._overlay.adopt_modules(copy)
        else:
            program, copy = self.program_path, link_tree(self._home, self.scratch / TREE)
        settings = {name: writing.quoted(path) for name, path in self._backend.items()}
        backend = writing.block("backend", ["local"], settings)
        _last_override(copy).write_text(writing.block("terraform", (), backend))
        (copy / ".terraform").mkdir(exist_ok=True)
        (copy / ".terraform/environment").write_text(self.workspace)
        unset = arguments.UNSET_IN_A_COPY | {"TF_CLI_ARGS_init": None, "TF_WORKSPACE": None}
        return Binary(program, copy, {**self._added, **unset})

    @cached_property
    def program_path(self) -> str:
        if self.unit:
            return self.unit.program
        named = os.environ.get("TG_TF_PATH") if is_terragrunt(self.program) else self.program
        usual = () if named else self.usual_programs or self._home.usual_programs()
        return find_binary(named, *usual)

    @cached_property
    def release(self) -> tuple[int, ...]:
        """The version of the program. Zeros if it does not say."""
        unset = dict.fromkeys(("TF_CLI_ARGS", "TF_DATA_DIR"))
        said = (
            Binary(self.program_path, self.scratch, unset).run("version").decode(errors="replace")
        )
        found = re.search(r"^(?:Terraform|OpenTofu) (v\S+)", said, re.MULTILINE)
        return version_tuple(found[1] if found else "")

    @property
    def known_program(self) -> Program:
        return Program(is_tofu(self.program_path), self.release)

    def lacks_only_an_init(self, failure: BinaryError) -> bool:
        """Whether `init` failed in the copy because the user has never run it."""
        is_missing = is_about_installing(failure.diagnostics[0].hint or "")
        return is_missing and not Workdir(self.working_folder).has_providers

    @property
    def working_folder(self) -> Path:
        """Where the user's own runs happen."""
        return self.unit.workdir.path if self.unit else self.folder

    @property
    def copy(self) -> Path:
        return self._binary.folder

    def _plugin_dirs(self) -> list[str]:
        """The user's own providers, so that nothing is downloaded and the versions are theirs."""
        workdir = self._home
        found = providers.plugin_dirs(workdir)
        if self.may_download:  # Those of 0.11 and 0.12 are laid out in another way than later ones.
            found = [path for path in found if any(path.glob("*.*/*/*/")) != self.is_for_0_12]
        found += providers.under_the_other_registry(workdir, self.scratch / "providers")
        found += self.plugin_dirs
        given = arguments.only(arguments.from_environment("init", self._environment), "plugin-dir")
        if not found and not given and not self.may_download:
            found = [self.scratch / "no-plugins"]
            found[0].mkdir(exist_ok=True)
        return [*given, *(f"-plugin-dir={path}" for path in found)]

    def _variables(self, command: str) -> list[str]:
        return arguments.only(
            [*arguments.from_environment(command, self._environment), *self.given],
            "var",
            "var-file",
        )

    @property
    def _static_variables(self) -> list[str]:
        """OpenTofu evaluates variables for every command, and so does Terraform from 1.15 on. An
        earlier Terraform refuses the flags."""
        given = self._variables("plan")
        return given if given and (is_tofu(self.program_path) or self.release >= (1, 15)) else []

    def _show(self, flag: str) -> bytes:
        return self._binary.run("show", flag, *self._static_variables, str(self.scratch / "plan"))

    def load(self, state: bytes | None) -> None:
        """Make this the copy's state. Each command after it sees nothing else. One that OpenTofu
        decrypted goes back in through OpenTofu, which would refuse it as plain text."""
        self._state.parent.mkdir(parents=True, exist_ok=True)
        self._state.write_bytes(b"" if self.takes_decrypted_states else state or b"")
        self._initialise()
        if self.takes_decrypted_states and state:
            (plain := self.scratch / "plain.tfstate").write_bytes(state)
            self._binary.run("state", "push", *self._static_variables, str(plain))

    def _initialise(self) -> None:
        if self._is_initialised:
            return
        variables = self._lend_providers()
        binary = replace(self._binary, environment={**self._binary.environment, **variables})
        try:
            binary.run("init", "-no-color", *self._plugin_dirs(), *self._variables("plan"))
        except BinaryError as error:
            said = self._in_the_users_terms(error)
            message = "`init` failed"
            if is_about_installing(said):
                message = f"init failed in a scratch copy of {self.folder}; is it initialised?"
            raise InitError(message, said) from error
        self._require_own_backend()
        if self._terragrunt:
            shim.note_initialised(self.copy)
        else:
            keep_module_paths(self.copy)
        self._is_initialised = True

    def _lend_providers(self) -> dict[str, str]:
        """Links the user's providers into the copy, and gives the variables for its `init`."""
        if not self.lends_providers or providers.RUNNING_PROVIDERS in self._environment:
            return {}
        found = providers.locked_and_installed(self._home, self.copy)
        if not found or self.release < _FIRST_LOCK_FILE:
            return {}
        return providers.lend(found, self.copy)

    def _in_the_users_terms(self, error: BinaryError) -> str:
        source = self.unit.source if self.unit else None
        folders = [self.folder, *([self.folder / source] if source else [])]
        # With an overlay, the line numbers are those of the new code.
        return in_the_users_terms(error.diagnostics[0].hint or "", [] if self._overlay else folders)

    def _require_own_backend(self) -> None:
        copy = Workdir(self.copy, {"TF_DATA_DIR": ""})
        pointer = copy.pointer()
        if not pointer or not self._backend.items() <= pointer.settings.items():
            raise StatekitError(
                "the scratch copy of the configuration does not use the candidate state",
                "Look for a hook, or a wrapper around the binary, that chooses the backend.",
            )

    def remote_state_blocks(self) -> list[RemoteStateBlock]:
        """Those of the copy once it is initialised. Until then the copy is made only if needed."""
        if self.unit and self.unit.mentions_remote_state and not self._is_initialised:
            self.load(None)
        if self._is_initialised:
            return self._blocks_of_copy
        return (
            [] if self.unit else find_blocks(Workdir(self.folder, self._added), self.program_path)
        )

    @cached_property
    def _blocks_of_copy(self) -> list[RemoteStateBlock]:
        return find_blocks(Workdir(self.copy, {"TF_DATA_DIR": ""}), self._binary.path)

    def redirect(self, contents: Mapping[Reading, bytes | None]) -> None:
        """Those readings get these states from now on. With None, their outputs are unknown."""
        files: dict[Reading, Path | None] = dict.fromkeys(contents)
        for reading, data in contents.items():
            if data is not None:
                path = files[reading] = self.scratch / f"{reading.digest}{_CANDIDATE}"
                path.write_bytes(data)
        blocks = self._blocks_of_copy if files else ()
        self._override({block: block.redirected(files) for block in blocks})

    def is_redirected(self, reading: Reading) -> bool:
        return str(reading.config.get("path")).endswith(_CANDIDATE)

    def reports_of(self, blocks: Sequence[RemoteStateBlock]) -> list[tuple[str, Reading | None]]:
        """What each of their instances would read. None of them reads anything."""
        self._override({block: block.reporting() for block in blocks})
        targets = {f"-target={target}" for block in blocks for target in block.targets}
        try:
            self._run_plan(*sorted(targets))
        except BinaryError:  # Unknown outputs make some plans fail, and those still tell enough.
            if not (self.scratch / "plan").exists():
                return []
        return list(TerraformPlan(self._show("-json"), may_be_partial=True).reports())

    def read_from(self, name: str, content: bytes) -> None:
        """The root's `terraform_remote_state` of that name gets this state from now on."""
        (path := self.scratch / f"read{_CANDIDATE}").write_bytes(content)
        block = RemoteStateBlock(self.copy, name)
        self._override({block: block.reading(path)})

    def evaluate(
        self, calls: Sequence[str], expressions: Sequence[str], only: Sequence[ModulePath] = ()
    ) -> list[list[Evaluated]]:
        """The values of each in the instances of the module that those calls lead to, or `only` in
        some. A module that the code does not call has none."""
        installed = Workdir(self.copy, {"TF_DATA_DIR": ""}).installed_modules()
        folders = {record["Key"]: record["Dir"] for record in installed} | {"": "."}
        folder = Path(os.path.normpath(self.copy / folders.get(".".join(calls), "/")))
        if not make_writable(folder, self.scratch):
            return [[] for _ in expressions]
        file = folder / f"{_QUESTION}.tf"
        file.write_text(RemoteStateBlock(folder, _QUESTION).holding(expressions))
        targets = [f"-target={ResourceAddress(path, 'data', TYPE, _QUESTION)}" for path in only]
        try:
            plan = self._plan_or_reuse(["-refresh=false", *targets], may_be_partial=not targets)
        except BinaryError:  # A `moved` block that is pending rules out -target.
            if targets:
                return self.evaluate(calls, expressions)
            raise
        finally:
            file.unlink(missing_ok=True)
        return plan.evaluated(_QUESTION, len(expressions))

    def _override(self, texts: Mapping[RemoteStateBlock, str]) -> None:
        while self._overrides:
            self._overrides.pop().unlink()
        for folder in dict.fromkeys(block.folder for block, text in texts.items() if text):
            if make_writable(folder, self.scratch):
                self._overrides.append(path := _last_override(folder))
                path.write_text("".join(t for block, t in texts.items() if block.folder == folder))

    def offer_dependencies(self, outputs: Mapping[Unit, Fields]) -> None:
        """Terragrunt gets these outputs for those units from now on."""
        offers = {
            str(unit.folder.resolve()): serving.Offer(
                cache_of(unit.folder).name, serving.place_of(unit.backend()), found
            )
            for unit, found in outputs.items()
        }
        serving.offer(self.scratch, offers)

    def served_dependencies(self) -> set[Path]:
        return set(map(Path, serving.served(self.scratch)))

    def _run_plan(self, *more: str) -> tuple[list[str], bytes, int]:
        """The user's arguments, what the binary said, and its exit code."""
        inherited = arguments.without(arguments.from_environment("plan", self._environment), "out")
        given = [*arguments.checked(inherited), *self.given]
        runner = self._terragrunt.runner if self._terragrunt else self._binary
        words = [word for word in given if word.lstrip("-") != "detailed-exitcode"]
        (out := self.scratch / "plan").unlink(missing_ok=True)
        words = ["plan", *words, *more, "-no-color", "-lock=false", f"-out={out}"]
        code, said = runner.run_to_a_code(words, (0, 2) if _DETAILED in more else (0,))
        return given, said, code

    def plan(self, objects: Set[str] | None = None) -> TerraformPlan:
        """`objects` are all that the state has. With them, an empty plan may hold no values."""
        if objects is None or self.unit or self.release < _NAMES_WHAT_IT_READS:
            return self._plan_or_reuse([], may_be_partial=False)
        return self._plan_or_reuse([_DETAILED], objects, may_be_partial=False)

    def _plan_or_reuse(
        self, more: Sequence[str], objects: Set[str] | None = None, *, may_be_partial: bool
    ) -> TerraformPlan:
        inputs = self._inputs(more) if self.cache else b""
        kept = self.cache.get(inputs) if self.cache else None
        self.has_reused_a_plan, out = kept is not None, self.scratch / "plan"
        if kept:
            out.unlink(missing_ok=True)
            serving.take_as_served(self.scratch)
            return TerraformPlan(kept.document, Narrowing.of(kept.arguments, kept.said))
        try:
            given, said, code = self._run_plan(*more)
        except BinaryError as error:
            if may_be_partial and out.exists():
                return TerraformPlan(self._show("-json"), may_be_partial=True)
            message = error.diagnostics[0].message
            raise BinaryError(message, self._in_the_users_terms(error)) from error
        if self._terragrunt:
            given = arguments.checked(self._terragrunt.last_arguments(), allowing="out")
            self._require_own_backend()  # A hook may have run init again.
        narrowing, document = Narrowing.of(given, said), None
        # The text alone would miss an output that changes only its type.
        if objects is not None and code == 0 and not narrowing.flags:
            document = as_an_empty_plan(said, objects)
        plan = TerraformPlan(document := document or self._show("-json"), narrowing)
        if (
            self.cache
            and serving.has_served_all(self.scratch)
            and all(change.is_empty for change in plan.changes)
        ):
            self.cache.put(inputs, KeptPlan(given, said, document))
        return plan

    def _inputs(self, more: Sequence[str]) -> bytes:
        """A digest of the code, the state and the arguments of a plan."""
        given = [*arguments.from_environment("plan", self._environment), *self.given]
        variables = (
            f"{name}={value}"
            for name, value in self._environment.items()
            if name.startswith("TF_VAR_")
        )
        words = [
            *given,
            *more,
            *sorted(variables),
            *sorted(f"{name}={value}" for name, value in self._added.items()),
            self.workspace,
            Path(self.program_path).name,
            str(self.release),
        ]
        installed = Workdir(self.copy, {"TF_DATA_DIR": ""}).installed_modules()
        files = [
            ("state", self._state),
            *(("", self.copy / n) for n in arguments.values(given, "var-file")),
        ]
        files += [(path.name, path) for path in sorted(self.scratch.glob(f"*{_CANDIDATE}"))]
        for folder in sorted({".", *(record["Dir"] for record in installed)}):
            files += files_under(self.copy / folder)
        if self.unit:  # It may include any of these.
            above = (
                p
                for folder in self.folder.parents
                for kind in _SETTINGS
                for p in sorted(folder.glob(kind))
            )
            files += [(path.name, path) for path in above]
            words += serving.offered_outputs(self.scratch)
        return digest_of(words, files, self.scratch)

    def plan_text(self) -> str:
        if self.has_reused_a_plan:
            self._run_plan()
            self.has_reused_a_plan = False
        return self._show("-no-color").decode(errors="replace")

    def show_state(self) -> None:
        """Raises unless the binary can decode every object of the copy's state."""
        self._binary.run("show", "-json", "-no-color", *self._static_variables)

    def validate(self) -> None:
        self.load(None)
        self._binary.run("validate", "-no-color")

    def import_object(self, address: str, identifier: str) -> bytes:
        """The whole state that the binary leaves."""
        flags = ["-no-color", "-lock=false", *self._variables("import")]
        if self._terragrunt:
            self._terragrunt.import_object(flags, address, identifier)
        else:
            self._binary.run("import", *flags, "--", address, identifier)
        if self.takes_decrypted_states:
            return self._binary.run("state", "pull", *self._static_variables)
        return self._state.read_bytes()

    def schemas(self) -> bytes:
        self.load(None)
        return self._binary.run("providers", "schema", "-json", *self._static_variables)
