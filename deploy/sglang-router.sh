#!/bin/sh
# SGLang's gateway in front of replicas of `trit serve`; see docs/replicas.md.
#
#   pip install sglang-router==0.3.2
#   sglang-router.sh http://10.0.0.1:8080 http://10.0.0.2:8080 [OPTION...]
#
# The options are the gateway's, and override those below.

# Both listeners would be open to every network by default.
listen="--host 127.0.0.1 --port 8080 --prometheus-host 127.0.0.1 --prometheus-port 29000"

# A request follows its prefix, unless that replica has a whole batch (trit's -np) more than another.
route="--policy cache_aware --cache-threshold 0.3 --balance-abs-threshold 8"

# A retry goes back to the same replica until a check has found it dead, so the retries outlast that.
survive="--health-check-interval-secs 1 --health-check-timeout-secs 5 --health-failure-threshold 2
    --health-success-threshold 1 --retry-max-retries 12 --retry-initial-backoff-ms 100 --disable-circuit-breaker"

# shellcheck disable=SC2086 # each is a list of words
exec sglang-router launch $listen $route $survive --request-timeout-secs 3600 --worker-urls "$@"
