#!/bin/sh
# A fake Claude Code. It records its invocation, and runs the script that `buildAgentScript` in fake-agent.ts wrote.
# It is a shell script, because the tests start it about 700 times.
if [ "$1" = --version ]; then exec echo "0.0.0 (fake)"; fi

call_index=0
while [ -e "$FAKE/$SQUADS_LANE.$call_index.args" ]; do call_index=$((call_index + 1)); done
call_path=$FAKE/$SQUADS_LANE.$call_index
previous_arg=
for arg; do
  case $previous_arg in --session-id | --resume) session_id=$arg ;; esac
  if [ "$arg" = -p ]; then cat > "$call_path.prompt"; fi
  previous_arg=$arg
done
# Dash omits variables with unusual names from the environment of its children.
if [ -e /proc/$$/environ ]; then cat /proc/$$/environ; else env -0; fi > "$call_path.env"
# `readAgentCalls` reads the other files once this one has content.
printf '%s\0' "$(pwd -P)" "$@" > "$call_path.args"

# Unique to this run. A pid is not, since each sandboxed command has its own PID namespace.
export FAKE_CALL_ID="$SQUADS_LANE-$call_index"

emit_event() { printf '%s,"session_id":"%s"}\n' "${1%?}" "$session_id"; }
run_step() { /bin/sh -ec "$1" < /dev/null 9>&-; }
wait_for_file() { perl -e 'select undef, undef, undef, 0.02 until -e $ARGV[0]' "$FAKE/$1" 9>&-; }

# Takes a lock that lasts as long as this process, and records a failure to take it.
detect_concurrent_agent() {
  exec 9>> "$FAKE/$SQUADS_LANE.lock"
  perl -e 'open LOCK, ">&=9"; exit !flock LOCK, 6' || echo "$FAKE_CALL_ID" >> "$FAKE/concurrent-agents"
}

emit_event '{"type":"system","subtype":"init"}'
if [ -e "$FAKE/$SQUADS_LANE.steps" ]; then . "$FAKE/$SQUADS_LANE.steps"; else . "$FAKE/any.steps"; fi
exit 0
