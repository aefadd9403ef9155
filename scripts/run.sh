#!/usr/bin/env bash
# Builds, downloads $TRIT_MODEL or the default, and answers $TRIT_PROMPT or opens a chat.
source "$(dirname "$0")/common.sh"
trap 'exit 130' INT

default=bonsai2-2b
stand_in=HuggingFaceTB/SmolLM2-135M-Instruct

# In the chat Ctrl-C stops a reply, and must not reach make, which would quit. So the chat gets the
# terminal as a job of its own; when Ctrl-Z suspends it, make is suspended along with it.
chat() {
    local status=0
    set -m
    build/trit run -m "$1" || status=$?
    while [[ -n $(jobs -s) ]]; do
        kill -TSTP 0
        status=0
        fg >/dev/null || status=$?
    done
    return $status
}

scripts/build.sh
model=${TRIT_MODEL:-$default}
if [[ -z ${TRIT_MODEL:-} ]] && ! build/trit pull $default >/dev/null; then
    say "$default cannot be downloaded, so this run uses $stand_in, a small model that is not a Bonsai"
    model=$stand_in
fi

if [[ -n ${TRIT_PROMPT:-} ]]; then
    exec build/trit run -m "$model" -- "$TRIT_PROMPT"
elif [[ -t 0 && -t 2 ]]; then
    chat "$model"
else
    exec build/trit run -m "$model"
fi
