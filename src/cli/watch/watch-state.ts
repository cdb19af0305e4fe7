import { setTimeout as sleep } from "node:timers/promises";
import { type ListOptions, list } from "../../api/list.ts";
import { merge } from "../../api/merge.ts";
import { resume } from "../../api/resume.ts";
import { stop } from "../../api/stop.ts";
import type { Lane } from "../../api/types.ts";
import { getErrorMessage, SquadsError } from "../../core/errors.ts";
import { isLive } from "../../core/lane-state.ts";
import { stripControlCharacters } from "../../core/text.ts";
import { formatState } from "../describe.ts";
import { clamp, MOTIONS_BY_KEY, type Motion } from "./motion.ts";
import { Pager } from "./pager.ts";
import { fillWithDiff, fillWithLog } from "./sources.ts";

export interface StatusMessage {
  kind: "note" | "confirmation" | "error";
  text: string;
  fix?: string;
}

/** A follow-up that the user is typing. */
export interface ReplyDraft {
  lane: Lane;
  text: string;
  /** Whether to interrupt the running attempt. */
  now: boolean;
}

/** The state of `squads watch`, and its key bindings. */
export class WatchState {
  lanes: Lane[] = [];
  selectedIndex = 0;
  /** The log or the diff, while one is open. */
  pager: Pager | null = null;
  reply: ReplyDraft | null = null;
  /** The response to the last key. */
  message: StatusMessage | null = null;
  refreshError: StatusMessage | null = null;
  onChange = (): void => undefined;
  readonly #listOptions: ListOptions;
  /** The text of each reply that was cancelled or could not be sent, by lane name. */
  readonly #unsentReplies = new Map<string, string>();
  #scrollOffset = 0;
  #pageSize = 1;
  #refreshCount = 0;
  #onConfirm: (() => void) | null = null;
  /** Aborts on disposal, which cancels a merge that has not moved the target yet. */
  readonly #abortController = new AbortController();

  constructor(listOptions: ListOptions) {
    this.#listOptions = listOptions;
  }

  [Symbol.dispose](): void {
    this.#abortController.abort();
    this.onChange = () => undefined;
    this.pager?.stopReading();
  }

  async refresh(): Promise<void> {
    const refreshId = ++this.#refreshCount;
    let refreshError: StatusMessage | null = null;
    const onDamaged = (error: unknown): Lane[] => {
      refreshError = toErrorMessage(error);
      return this.lanes;
    };
    const lanes = await list({ ...this.#listOptions, onDamaged }).catch(onDamaged);
    if (refreshId !== this.#refreshCount) return;
    const selectedName = this.lanes[this.selectedIndex]?.name;
    const index = lanes.findIndex(({ name }) => name === selectedName);
    this.selectedIndex = index === -1 ? clamp(this.selectedIndex, 0, lanes.length - 1) : index;
    [this.lanes, this.refreshError] = [lanes, refreshError];
    this.onChange();
  }

  /** Refreshes twice a second, or less often if refreshing would take more than 10% of the time. */
  async refreshPeriodically(): Promise<void> {
    for (let durationMs = 0; ;) {
      await sleep(clamp(durationMs * 9, 500, 10_000), undefined, { ref: false });
      if (this.#abortController.signal.aborted) return;
      const startedAt = performance.now();
      await this.refresh();
      durationMs = performance.now() - startedAt;
    }
  }

  /** Returns up to `count` lanes that include the selected one. The list scrolls as little as possible. */
  getVisibleLanes(count: number): Lane[] {
    this.#pageSize = count;
    const offset = clamp(this.#scrollOffset, this.selectedIndex - count + 1, this.selectedIndex);
    this.#scrollOffset = clamp(offset, 0, this.lanes.length - count);
    return this.lanes.slice(this.#scrollOffset, this.#scrollOffset + count);
  }

  /** `key` is one character, or the name of a special key. */
  handleKey(key: string): "quit" | null {
    const [onConfirm, motion, lane] = [this.#onConfirm, MOTIONS_BY_KEY[key], this.lanes[this.selectedIndex]];
    [this.#onConfirm, this.message] = [null, null];
    if (this.reply) this.#editReply(this.reply, key);
    else if (onConfirm) {
      if (key.toLowerCase() === "y") onConfirm();
    } else if (motion) this.#applyMotion(motion);
    else if (key === "q" && !this.pager) return "quit";
    else if (key === "q" || key === "escape") this.#setPager(null);
    else if (lane) this.#handleLaneKey(key, lane);
    this.onChange();
    return null;
  }

  /** Pasted text goes into an open reply, and is never interpreted as keys. */
  handlePaste(text: string): void {
    if (this.reply) this.reply.text += stripControlCharacters(text.replace(/\r\n?/g, "\n"));
    this.onChange();
  }

  #applyMotion(motion: Motion): void {
    const pageSize = this.#pageSize;
    const offsets = { up: -1, down: 1, pageUp: -pageSize, pageDown: pageSize, first: -Infinity, last: Infinity };
    if (this.pager) this.pager.move(motion);
    else this.selectedIndex = clamp(this.selectedIndex + offsets[motion], 0, this.lanes.length - 1);
  }

  #handleLaneKey(key: string, lane: Lane): void {
    // If the pager's lane was removed, another lane is selected now.
    if (this.pager && this.pager.laneName !== lane.name) return;
    if (key === "l" || key === "return") this.#openPager(lane, "log");
    if (key === "d") this.#openPager(lane, "diff");
    if (key === "a") this.reply = { lane, text: this.#unsentReplies.get(lane.name) ?? "", now: false };
    if (key === "m") this.#confirmMerge(lane);
    if (key === "s") this.#confirmStop(lane);
    if (key === "r") this.#resumeLane(lane);
  }

  #setPager(pager: Pager | null): void {
    this.pager?.stopReading();
    this.pager = pager;
  }

  #openPager(lane: Lane, kind: Pager["kind"]): void {
    const pager = new Pager(lane.name, kind, () => this.onChange());
    this.#setPager(pager);
    (kind === "log" ? fillWithLog : fillWithDiff)(pager, lane).catch((error) => {
      if (pager.signal.aborted) return;
      this.#setPager(null);
      this.message = toErrorMessage(error);
      this.onChange();
    });
  }

  #editReply(reply: ReplyDraft, key: string): void {
    const { name, state } = reply.lane;
    if (key === "backspace") reply.text = reply.text.replace(/.$/su, "");
    else if (key === "tab") reply.now = !reply.now && state === "running";
    else if (/^\P{Cc}$/u.test(key)) reply.text += key;
    if (key !== "return" && key !== "escape") return;

    this.reply = null;
    this.#unsentReplies.set(name, reply.text);
    if (key === "escape" || !reply.text.trim()) return;
    void this.#runAction(`Sending the reply to ${name}…`, async () => {
      const { notices } = await resume(name, { task: reply.text, now: reply.now });
      this.#unsentReplies.delete(name);
      const isDeferred = state === "running" && !reply.now;
      return [
        isDeferred ? `${name} gets the reply when its attempt ends` : `Sent the reply to ${name}`,
        ...notices,
      ].join(". ");
    });
  }

  #confirmMerge(lane: Lane): void {
    const { name, target, repo } = lane;
    if (!lane.finished || lane.state === "empty" || lane.merged) {
      this.message = {
        kind: "note",
        text: `Only a lane that is done can be merged. The state of ${name} is: ${formatState(lane)}`,
      };
      return;
    }
    this.#requestConfirmation(`Merge ${name} into ${target ?? "the current branch"}?`, `Merging ${name}…`, async () => {
      const result = await merge(name, { cwd: repo, signal: this.#abortController.signal });
      if (result.merged) return [`Merged ${name} into ${result.into}`, ...result.notices].join(". ");
      const cause = result.message?.split("\n", 1)[0];
      throw new SquadsError("merge-refused", `${name} was not merged: ${cause}`, result.fix ?? "");
    });
  }

  #confirmStop(lane: Lane): void {
    const { name } = lane;
    if (!isLive(lane) && lane.pids.agent === null) this.message = { kind: "note", text: `${name} has ended already` };
    else
      this.#requestConfirmation(
        `Stop ${name}? Its work stays.`,
        `Stopping ${name}…`,
        async () => `${name} is ${(await stop([name]))[0]?.state}`,
      );
  }

  #resumeLane({ name, state, startAt }: Lane): void {
    if (startAt === null && ["running", "queued", "done", "empty"].includes(state)) {
      this.message = { kind: "note", text: `${name} is ${state}`, fix: "Press a to send it a follow-up." };
      return;
    }
    void this.#runAction(`Resuming ${name}…`, async () =>
      [`Resumed ${name}`, ...(await resume(name)).notices].join(". "),
    );
  }

  #requestConfirmation(question: string, progressText: string, action: () => Promise<string>): void {
    this.message = { kind: "confirmation", text: question };
    this.#onConfirm = () => void this.#runAction(progressText, action);
  }

  /** Shows `progressText`, and then the text that `action` returns or the error that it throws. */
  async #runAction(progressText: string, action: () => Promise<string>): Promise<void> {
    this.message = { kind: "note", text: progressText };
    const result = await action().then((text): StatusMessage => ({ kind: "note", text }), toErrorMessage);
    // A confirmation must stay visible for as long as `y` accepts it. Only an error cancels it.
    if (result.kind === "error") this.#onConfirm = null;
    if (!this.#onConfirm) this.message = result;
    if (!this.#abortController.signal.aborted) await this.refresh();
  }
}

function toErrorMessage(error: unknown): StatusMessage {
  return { kind: "error", text: getErrorMessage(error), fix: error instanceof SquadsError ? error.fix : "" };
}
