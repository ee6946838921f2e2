"""`make guards`: switches each guard off in a copy, and sees its test fail."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from lab.shell import ROOT

# The guard's code, which must stand once in the package; what replaces it; words of its test's name.
GUARDS = [
    # Before the commit point.
    ('raise StatekitError("the state changed since it was planned", "Run it again.")', "pass", "fleet_state_that_changed"),
    ('raise StatekitError("the history changed since it was planned", "Run it again.")', "pass", "marked_at_the_prompt"),
    ("if state is None or not live.is_same_as(state.before):", "if state is None:", "saved_plan_applies_once"),
    ("if any(_listed(each.changes) != reviewed[each.identity].changes for each in proposals):", "if False:", "changes_come_out_differently"),
    ("if backend.can_lock or allow_unlocked:", "if True:", "no_lock_needs_allow_unlocked"),
    ("_require_to_exist(group, backend, backend.exists())", "pass", "is_not_created and gitlab"),
    ("refuse_unfinished(name for history in histories for name in history.names)", "pass", "unfinished_run_blocks_others"),
    ("if not has_stale_digest(backend, live.data):", "if True:", "stale_digest_is_refused"),
    ("if len(contents) > 1 and len(set(contents)) < len(contents):", "if False:", "receiver_that_would_lose"),
    ("if not self.store.claims.put_new(backend.identity, Claim(self.transaction, self.run_id)):", "if False:", "freeze_admits_one_run"),
    ("if failure := output_failure():", "if failure := None:", "plan_that_was_not_shown"),
    ("    account_for(draft, group, after)\n", "", "caught_by_the_accounting"),
    ("if draft.is_touched:", "if False:", "edit_that_was_not_recorded"),
    ("if any([*each.contents_read] != reviewed[each.identity].sources for each in proposals):", "if False:", "once_its_source_has_changed"),
    ("if stale := [*self._stale_readings(scratch, plan), *self._stale_units(scratch, sources)]:", "if stale := []:", "never_verified_in_silence"),
    # Restoring single objects.
    ("if not self.replaces:", "if False:", "replaced_only_on_request"),
    ("in objects.held_elsewhere(list(arriving)):", "in ():", "object_at_another_address"),
    ("brought_back=brought_back,", "", "went_to_another_state_is_refused"),
    ("if not self.takes_other_lineage:", "if False:", "another_lineage_format_or_provider"),
    ("if len(contents) > 1:", "if False:", "share_a_serial"),
    # Conservation.
    ("transfers = conserve(proposals)", "from statekit.write.conservation import Transfer; transfers = {each.identity: Transfer() for each in proposals}", "faulty_writer_is_caught"),
    ("if any(total.values()) and len(edits) == len(writing):", "if False:", "faulty_writer_is_caught"),
    ("    if forgotten:\n", "    if False:\n", "objects_are_counted"),
    ("    if live.readable_state:\n        return balance.lost(total)", "    if True:\n        return balance.lost(total)", "its_half_of_a_move"),
    ("        return live.is_unsupported\n", "        return False\n", "not_taken_for_a_damaged_one"),
    ("in destinations_first(proposals, transfers)", "in proposals", "kill_at_any_step_leaves_each_object and move"),
    ("if planned.transfer.brought_back or planned.transfer.new_ids", "if False", "does_not_double_what_moved_away"),
    ("waiting += found[identity].latest.partners", "pass", "does_not_double_what_moved_away"),
    ("_require_no_doubles(run, fleet, plan, before, also_written)", "pass", "gains_the_object_at_the_prompt"),
    ("for name in unfinished(self._of_others(history.names)):", "for name in ():", "partner_with_an_unfinished_run"),
    ("self._refuse_if_any_was_written(histories.keys() - own.keys(), histories)", "pass", "while_they_are_read"),
    ("elif not all(place.is_back for place in places):", "elif False:", "half_of_a_move"),
    ("yield from _other_lineage(replacement)", "pass", "another_lineage_needs_its_flag"),
    ("if address in self._addresses and now != address:", "if False:", "moved_another_object_in"),
    ("if recorded and recorded.covers >= self._counts[start + 1]:", "if recorded:", "overlaps_with_a_run"),
    ("if not is_rolled_back(event, effect)]", "]", "rollback_to_a_serial"),
    ("matcher = matcher.only_if_distinct(each.identity for each in stored.objects())", "pass", "once_shared"),
    ("if elsewhere := [event for each in partners.values() for event in _in_effect(each)]:", "if elsewhere := []:", "corrected_in_another_state"),
    ("for *_, renaming in steps), unrecorded])", "for *_, renaming in steps)])", "three_migrations_in_one_run"),
    ("elif shared := _with_their_ids(transfer.new_ids, readable.objects()):", "elif shared := {}:", "id_of_another_in_silence"),
    ("new_ids = [each for each in gained if each.identity in held]", "pass", "id_of_another_in_silence"),
    ("if undone_at := rolled_back_at(event, history.latest.in_effect):", "if undone_at := None:", "id_was_undone_is_not_doubled"),
    ("brought_back.append(Tracked(came_as, address))", "brought_back.append(Tracked(now, address)); came_as = now", "restored_and_given_a_new_id"),
    ("if isinstance(restored, EarlierOrigin) and len(restored.identities) == len(found):", "if False:", "restored_and_given_a_new_id"),
    ("renaming[origin.matcher.hash_today(came_as)] = short_hash(now)", "pass", "came_back_under_its_first_id"),
    ("renaming = _back_to_earlier_identities(replacement, fresh)", "pass", "came_back_under_its_first_id"),
    ("    if not arrivals:\n", "    if True:\n", "restored_and_moved_away"),
    ("if serial > LARGEST_SERIAL:", "if False:", "could_not_read_is_not_written"),
    ("token = stopping.set(None)", "token = stopping.set(stopping.get())", "being_retried"),
    ("for name in (*names(each), *(m.hash_today(each.identity) for m in matchers))", "for name in names(each)", "new_id_or_type_is_not_doubled"),
    ("if objection.lifted_by and objection.lifted_by in options.allow:", "if objection.lifted_by and options.allow:", "each_flag_lifts_only"),
    ("or new.serial > old.serial", "or True", "stale_file_needs_force"),
    ("if ours and ours != theirs and", "if False and", "each_flag_lifts_only"),
    ("if live.lineage == source.lineage and (source.serial or 0) < (live.serial or 0):", "if False:", "does_not_lose_a_later_write"),
    ("if event and live.summary.content not in (None, event.result.content):", "if False:", "undo_of_a_rehearsal"),
    ("self._check(name, value, kinds[name])", "pass", "empty_or_mistaken_argument"),
    ("if live.size and not allow & (", "if False and not allow & (", "replaces_no_state_without"),
    ("for name in sorted(keywords.keys() - kinds.keys()):", "for name in ():", "keyword_that_the_command_lacks"),
    ("if not live.is_unwritten_since(opened.summary):", "if False:", "write_meanwhile_is_not_lost"),
    ("if isinstance(step, SetValues) and step.sensitive:", "if False:", "sensitive_step_is_not_saved"),
    ("    if missed:\n        yield Diagnostic(", "    if False:\n        yield Diagnostic(", "narrowed_plan_warns_or_fails"),
    ("if [ ! -e .terraform/statekit ] || ! grep -qF candidate.tfstate .terraform/terraform.tfstate; then", "if false; then", "import_never_reaches"),
    ("if not pointer or not self._backend.items() <= pointer.settings.items():", "if False:", "users_own_override_file"),
    ("if _may_hide_a_loss(replacement):", "if False:", "not_forgotten_in_silence"),
    ("draft.typed_secrets.append(scope.where)", "pass", "playbook_spells_out"),
    # The write.
    ("if not self.holds(digest, data, protection):", "if False:", "does_not_give_the_snapshot_back"),
    ("if found.hexdigest() == digest:", "if True:", "damaged_snapshot_is_found"),
    ("blobs), uninterrupted():", "blobs):", "signal_at_any_step and SIGTERM"),
    ("if held and number != signal.SIGHUP:", "if held:", "signal_at_any_step and SIGHUP"),
    ('raise StatekitError("what was read back is not what was written")', "pass", "accepts_and_drops"),
    ("if lock and (holder is None or holder.id != lock.id):", "if False:", "lock_that_was_broken"),
    ("self.bucket.put(self.key, data, seen, **condition, ", "self.bucket.put(self.key, data, seen, ", "rival_that_writes_without_the_lock"),
    ("if not rejects_condition(error) or _etag(self._seen) != _etag(seen):", "if False:", "rival_that_writes_without_the_lock"),
    ("if self._pull()[1] != self._seen:", "if False:", "write_that_comes_between"),
    ("if not self.path.exists() or _version(self.path.stat()) != self._seen:", "if False:", "rewritten_or_replaced"),
    ("_write_at(descriptor, TORN_MARK, 0)", "pass", "killed_at_any_step_ends_exactly"),
    ("if not is_committed and _Found.NEW not in found:", "if False:", "never_committed"),
    ("if _Found.OTHER in found:", "if False:", "writes_nothing_over_a_stranger"),
    ('            "etag": old.etag,\n            "match_condition": MatchConditions.IfNotModified,\n', "", "under_our_own_lease"),
    ("if lock and not ((holder := self.lock_holder()) and holder.id == lock.id):", "if False:", "forced_open and gcs"),
    ("self._seen, ifGenerationMatch=generation", "self._seen", "between_our_read_and_our_write"),
    ("if lock is None or not self._is_held_as(workspace, lock.id):", "if False:", "shares_our_token"),
    ('if (self._latest(workspace) or {}).get("id") != seen:', "if False:", "version_that_came_between"),
    ("if lock.id == holder.service_id and _is_locked_by_a_run(workspace):", "if False:", "lock_of_a_run"),
    ("        for case in cases:\n            self.candidates.require_no_stale_reader(case.live.backend)\n", "", "even_if_it_is_planned_first"),
    ("self._hold_back(number, fleet.reads[number])", "pass", "keeps_its_veto"),
    ("if self.former_identity:  # Its records compare", "if False:  # Its records compare", "fallback_knows"),
    ("elif backend.former_identity and not is_native_record_of(ref, backend):", "elif False:", "share_a_folders_history"),
    ("if backend.former_identity and not is_native_record_of(record.state, backend):", "if False:", "share_a_folders_history"),
    ("if backend.former_identity or backend.native_identity not in self._unsure:", "if True:", "does_not_settle_whose_history"),
    ("if alias := self._alias_of(backend):", "if alias := None:", "found_without_its_folder"),
    # Locks that a URL leaves out, pushes, and where credentials go.
    ("if not allow_unlocked and (problem := missing_lock(backend)):", "if problem := None:", "lacks_a_lock_of_an_earlier_run"),
    ("require_locks(run, group)  # The folder that", "pass  # The folder that", "workspace_and_the_locks_on_s3"),
    ("        self.refuse_unnamed_file(info.id)\n", "", "lock_file_that_the_url_does_not_name"),
    ("self.locks.refuse_unnamed_file(lock.id if lock else None)", "pass", "lock_file_that_is_taken_at_the_prompt"),
    ("self._take if backend.can_lock else self._require_free", "self._take if backend.can_lock else id", "lock_file_that_the_url_does_not_name"),
    ("        backend.borrow_lock(freeze.state.reference)\n", "", "colleagues_freeze"),
    ("return is_newer and self._has_details_of(live, self.after)", "return True", "refused_or_ignored"),
    ("if self._seen is None and _was_given_another_lineage(data, self._pull()[0]):", "if False:", "copy_creates and pg"),
    ("if name not in ignored and is_on(value) and self.is_used(name, options):", "if False:", "never_leads_to_google"),
    ("if (own.scheme, own.host, own.port) == (asked.scheme, asked.host, asked.port):", "if True:", "only_to_its_own_server"),
    ("if not settings.get(name) or _is_loopback(host):", "if not settings.get(name):", "reached_without_the_proxy"),
    # The proof.
    ("if self._is_touched(change) or identifier in self._ids_given_away:", "if False:", "import_block_that_would_undo"),
    ("if self.footprint.has_filled(source) and self.footprint.has_left(change.address):", "if False:", "moved_block_takes_back"),
    ("if self._must_be_empty(change):\n            return _refusal", "if False:\n            return _refusal", "allowance_is_narrow or only_verify_refuses_it"),
    ("        if self._is_touched(change):\n            return self._at", "        if False:\n            return self._at", "typo_in_the_target"),
    ("if doubt is None:", "if True:", "swapped_keys_are_refused or sets_against_the_code"),
    ("if is_destroyed and not is_undeclared:", "if False:", "rm_passes_unless"),
    ("swapped = dict(_with_values_swapped(judge))", "swapped = {}", "passwords_that_change_places"),
    ("if not self._moves_a_lookalike:", "if True:", "users_hash_the_value"),
    ("findings[:0] = missed.wrong_targets()", "pass", "objects_user_shows_to_be_wrong"),
    ("if goal := self._nearer_address(change):", "if goal := None:", "fits_worse"),
    ("for number in chain(*holders, range(len(self._all))):", "for number in range(len(self._all)):", "hundreds_of_updates"),
    (" and types.isdisjoint(self._created_types)", "", "every_plan_replaces"),
    ("yield from self._of_providers()", "pass", "code_does_not_give_a_resource"),
    ("return is_missing and not Workdir", "return not Workdir", "fault_of_the_code"),
    ("if saved.dir and not given.folder and verification.level is not Level.NONE:", "if False:", "folder_that_was_given"),
    ("list(missed.refusals())", "[]", "missed_move_refuses_a_playbook"),
    ("if errors := check.findings():", "if errors := []:", "destination_must_be_declared"),
    ("if unseen := sorted(check.unseen_modules):", "if unseen := []:", "not_called_checked"),
    ("findings=findings), risks", "findings=findings), []", "danger_that_no_plan_has_ruled_out"),
    ("if caveats and not self.level.requires_a_plan:", "if False:", "runs_remotely"),
    ("    if raised:\n", "    if False:\n", "downgrade_past_a_newer_provider"),
    ("givers = () if allow_plaintext else _givers(draft)", "givers = ()", "do_not_go_into_a_plain_one"),
    ("yield from new_cycles(draft.before, draft.state)", "pass", "adds_an_error_of_doctor"),
    ("if old and not is_of_that_kind(old):", "if False:", "replaces_neither_a_state"),
    # What counts as applied.
    ("raise StatekitError.of(_unproved(case))", "pass", "needs_evidence_or_the_users_word"),
    ("if case.draft.unproved and missed.possible:", "if False:", "typo_in_the_source"),
    ("raise StatekitError.of(step.problem for step in draft.unproved)", "draft.unproved.clear()", "source_matches_nothing_is_an_error"),
    ("elif changes_its_own_result(playbook, scope):", "elif False:", "store_that_cannot_tell"),
    ("if playbook.fingerprint in elsewhere and len(draft.removed) > removed:", "if False:", "removal_that_another_history_holds"),
    ("brought = theirs.in_effect_for(first.write.before).playbooks", "brought = theirs.latest.in_effect.playbooks", "rehearsal_on_a_copy"),
    ("                return [], ran\n", "                return [], []\n", "another_history_may_hold"),
    ("possible += [each for each in ran if each.run not in later]", "pass", "history_is_unclear"),
    ("marks = [each for each in sure if later.get(each.run) == RecordKind.MARK]", "marks = []", "mark_on_a_copy"),
    ("problems.found += _missing_from(series, playbooks, applied, runs)", "pass", "lacks_an_applied_playbook"),
    # Prune.
    ("if marker.process.is_alive() is not False\n", "if False\n", "prune_spares_the_blobs"),
    ("while any(set(p.blobs) & blobs.keys() for p in self._running_prunes()):", "while False:", "prune_is_about_to_delete"),
    ("if name.digest not in needed and time.monotonic() < deadline:", "if True:", "prune_is_about_to_delete"),
    ('is_tagged or event.outcome == RunOutcome.UNFINISHED)', "is_tagged)", "survives_a_prune"),
    # Backups, keys and purge.
    ("            if e.name.stamp > last_seen\n", "", "partner_once_borrowed"),
    ("elif not (allow_plaintext or self._by_the_service(key)):", "elif False:", "would_hold_it_in_clear_is_refused"),
    ("if needed and self._keyring.default() is None:", "if False:", "lost_key_is_named"),
    ("if key.region == self._region else None", "if True else None", "store_in_another_region"),
    ("            regain_key(current)\n", "            pass\n", "comes_back_under_its_key"),
    ("is_protected = newest.event.write.protection == protection.name", "is_protected = True", "from_before_the_key"),
    ("if run.store.is_throwaway and not _keeps_versions(write.backend):", "if False:", "no_write_without_versions"),
    ("yield from _over_foreign_writes(replacement, transfer.returning)", "pass", "over_a_colleagues_write"),
    ("_refuse_doubles(due, _staying(run, destination, due))", "pass", "hold_one_object_twice"),
    ("if last and last.write.moved_to and not good.content.objects():", "if False:", "restore_leaves_the_old_place_out"),
    ("and not self._became_a_freeze(identity):", ":", "move_that_is_killed"),
    ("locks.freeze_old_places(self.case.run)", "pass", "move_that_is_killed"),
    ("    if found.is_still_live:\n        return report.refusal()\n", "", "live_secret_is_refused"),
    ("if backups.exit_code:", "if False:", "unless_the_clean_state_could_be_backed_up"),
    ("if live.needs(verdict.summary) and not _is_as_new(live.last_good, verdict.summary):", "if False:", "last_good_copy_of_a_missing_state"),
    ("if any(each.last_good and each.last_good.sha256 == blob.digest for each in found.states):", "if False:", "last_good_copy_of_a_missing_state"),
    ('which was not named" if others else None', 'which was not named" if False else None', "snapshot_of_another_state_is_named"),
    ('if version == "null" and not S3Versions(bucket, key).are_enabled():', "if False:", "version_null"),
    ('if not item["IsLatest"]:', "if True:", "is_no_old_copy"),
    ("    _refuse_doubles_of_older_copies(run, points)\n", "", "doubles_nothing_with_an_older_copy"),
    ("is_stand_in = timeline.is_stand_in(live.summary)", "is_stand_in = False", "is_no_backup_of_it"),
    ("*self._to_restore(snapshots)", "", "what_a_restore_would_take_stays"),
    ("verdict.summary.sha256 in lost", "False", "old_version_in_the_store"),
    ("    _refuse_a_plain_place(run, source, live)\n", "", "goes_to_no_place_without_a_key"),
    ("self._read(possible_origins(self._state, self._unread, set(_texts(values))))", "pass", "copy_in_a_later_instance"),
    (" or not all(map(_PLAIN.issuperset, texts)):", ":", "copy_in_a_later_instance"),
    ("for each in stored | _ESCAPES]", "for each in stored]", "original_with_escapes"),
    ("(event.result.serial or 0) <= serial:", "True:", "does_not_drop_a_later_move"),
    ("self._learn(original, edited)", "pass", "earlier_steps_hide_no_original"),
    ("not (self.unit and self.unit.has_hooks)", "True", "unit_with_a_hook_borrows"),
    # Refactorings.
    ("if expected[signature] < 0:", "is_different = True\n            if False:", "a_changed_value_is_refused"),
    ("if was.get(name) != now.get(name):", "if False:", "proved_with_all_its_workspaces"),
    ("if old.narrowing.leaves_out_resources:", "if False:", "narrowed_plan_proves_nothing"),
    ("for folder in folders:\n        _own_folder(folder, root)", "pass", "module_behind_another"),
    ("rekeyed = set(rewrite.subjects if rewrite.changes_keys else ())", "rekeyed = set()", "list_that_has_changed"),
    ("rewrite.uses_blocks &= all(family.keys.constant for family in families)", "pass", "may_differ_gets_no_blocks"),
    ("_require_known_from_the_start(context, module, asked, attribute, feeds)", "pass", "keys_that_for_each_would_not_take"),
    ("working_tree.require_unchanged(code, changes)", "pass", "changes_meanwhile"),
    ("    undo.callback(_put, path, change.before, mode)\n", "", "puts_back_the_files"),
    ("_require_same_values(old, new, draft.outputs_that_may_change)", "pass", "value_that_cannot_be_kept"),
    ("files += files_under(self.copy / folder)", "pass", "resume_plans_only"),
    ("if fits and _are_one_object(address, then, now):", "if fits:", "earlier_password_is_not"),
    ("for old in guesses(each.found):", "for old in ():", "guess_is_a_comment"),
    ("if earlier.settings != target.settings and", "if False and", "each_entry_has_its_own_values"),
    ("for path, value in _new_values(change).items():", "for path, value in ():", "what_is_not_accepted"),
    ("if not _NO_CHANGES.search(text) or", "if", "wrapper_that_hides_the_exit_code"),
    ("objects is not None and code == 0 and", "objects is not None and", "text_does_not_show"),
    ("self.callers.require_covered(rewrite)", "pass", "other_callers_are_covered"),
    ("self.callers.require_no_links(files)", "pass", "that_a_link_shares"),
    ("or self.callers.any_rules_out_blocks(rewrite.moves_objects_of)", "", "too_old_for_blocks"),
    ("require_a_new_state(self.services, environment, rewrite, files)", "pass", "state_that_is_in_use"),
    ("if entry.is_symlink() and is_private(entry.name):", "if False:", "leaves_a_used_folder_alone"),
    ("            self._require_no_pending_playbook(old)\n", "", "pending_must_be_applied_first"),
    ("        _require_one_environment(rewrite, from_init, given)\n", "        pass\n", "points_at_one_environment"),
    ("        self._require_one_direction()\n", "", "cut_that_makes_a_cycle"),
    ("return is_declared_sensitive(module, name) or looks_so", "return False", "but_for_secret_ones"),
    ("        data = spliced(file, edits).encode()\n", "", "no_secret_that_lies_near"),
]  # fmt: skip


@cache
def _sources():
    return {path.relative_to(ROOT): path.read_text() for path in ROOT.glob("statekit/**/*.py")}


def file_with(code):
    (found,) = [path for path, text in _sources().items() for _ in range(text.count(code))]
    return found


def is_caught(guard):
    code, replacement, test = guard
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("statekit", "tests", "schemas", "playbooks", "examples", "docs"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, copy)
        path = copy / file_with(code)
        path.write_text(path.read_text().replace(code, replacement))
        lab = os.environ.get("STATEKIT_LAB", str(ROOT / ".lab"))
        command = [sys.executable, "-m", "pytest", "-qx", "-k", test, "--basetemp", copy / "tmp"]
        env = {**os.environ, "PYTHONPATH": folder, "STATEKIT_LAB": lab}
        code = subprocess.run(command, cwd=copy, env=env, capture_output=True).returncode
    print("caught" if code == 1 else f"MISSED (exit {code})", test, flush=True)
    return code == 1


if __name__ == "__main__":
    chosen = [guard for guard in GUARDS if all(word in guard[2] for word in sys.argv[1:])]
    with ThreadPoolExecutor(2) as pool:
        caught = list(pool.map(is_caught, chosen))
    print(f"{sum(caught)} of {len(caught)} guards have a test that fails without them")
    sys.exit(not all(caught))
