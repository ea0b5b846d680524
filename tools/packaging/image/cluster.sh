# shellcheck shell=bash
# What transom-node asks of Kubernetes, with the pod's own token. kubernetes.yaml grants it.

in_cluster() { [[ -n ${KUBERNETES_SERVICE_HOST:-} ]]; }

# With --request-timeout, kubectl would not look for the pod's token.
ask_cluster() { timeout 8 kubectl "$@"; }

# label_own_node KEY=VALUE|KEY-
label_own_node() {
  local node
  node=$(ask_cluster auth whoami -o 'jsonpath={.status.userInfo.extra.authentication\.kubernetes\.io/node-name[0]}') &&
    ask_cluster label --overwrite node "$node" "$1"
}

label_node() { label_own_node transom/ready=true; }
unlabel_node() { label_own_node transom/ready-; }

# As opposed to this pod being replaced. A cluster that does not answer is taken to want Transom still.
is_being_removed() {
  local answer
  if answer=$(ask_cluster get daemonset transom -o 'jsonpath=deleted:{.metadata.deletionTimestamp}' 2>&1); then
    [[ $answer == *deleted:[0-9]* ]]
  else
    [[ $answer == *@(\(NotFound\)|\(Forbidden\)|\(Unauthorized\))* ]]
  fi
}
