import type { Command } from "commander";
import { type RemoveOptions, remove } from "../../api/remove.ts";
import { addExamples, addJsonOption, type JsonFlag, printError, printJson, printLine } from "../output.ts";

export function defineCommand(command: Command): void {
  command
    .summary("remove lanes' worktrees and hide the lanes")
    .description(
      "Remove the worktrees after verifying that they are saved, and hide the lanes. An unmerged branch stays. " +
        "show, checkpoints and restore still work for 30 days.",
    )
    .argument("<lanes...>", "the lanes")
    .option("--force", "remove it even if it cannot be rebuilt exactly, as with a nested repository")
    .option("--purge", "also delete the log and the checkpoints permanently; needs full names");
  addExamples(addJsonOption(command, "an array of lanes"), "squads rm fix-login").action(runRemove);
}

async function runRemove(names: string[], flags: JsonFlag & RemoveOptions): Promise<void> {
  const lanes = await remove(names, flags);
  for (const { name, branch, kept, canForce, hasBranch } of lanes) {
    if (kept.length > 0) {
      const fix = canForce
        ? `Fix or move that, or remove it anyway: squads rm --force ${name}`
        : `Fix that, then run: squads rm ${name}`;
      printError(`Cannot remove the worktree of lane "${name}": ${kept.join("; ")}`, fix);
      process.exitCode = 2;
    } else if (flags.json) continue;
    else if (!flags.purge)
      printLine(`squads: removed ${name}. For 30 days you can get it back with: squads open ${name}`);
    else
      printLine(`squads: purged ${name}${hasBranch ? `. Its branch stays: git branch -D ${branch} deletes it` : ""}`);
  }
  if (flags.json) printJson(lanes);
}
