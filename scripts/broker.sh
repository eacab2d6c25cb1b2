# shellcheck shell=bash
# Fetches Kafka's jars and an S3 server, and runs brokers. Expects scripts/toolchain.sh.

has_java_17() {
  command -v javac >/dev/null && [[ $(java -version 2>&1) =~ version\ \"([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

# Sets $jars to a folder with what tests/NAME/pom.xml lists.
fetch_jars() {
  local name=$1 pom=${root:?}/tests/$1/pom.xml
  jars=${cache:?}/$name
  if ! has_java_17 || { ! cmp -s "$pom" "$jars/pom.xml" && ! command -v mvn >/dev/null; }; then
    command -v micromamba >/dev/null || give_up default-jdk-headless maven
    conda_environment "$cache/java" 'openjdk>=17' maven
    export PATH=$cache/java/bin:$PATH JAVA_HOME=$cache/java/lib/jvm
  fi
  if ! cmp -s "$pom" "$jars/pom.xml"; then
    say "fetching the jars of tests/$name"
    rm -rf "$jars"
    mvn --quiet --batch-mode --file "$pom" -DincludeScope=runtime -DoutputDirectory="$jars" \
      org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
    cp "$pom" "$jars/pom.xml"
  fi
}

is_listening() {
  (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# Below the range from which the system hands out ports.
unused_port() {
  local port
  until port=$((20000 + RANDOM % 10000)) && ! is_listening "$port"; do :; done
  echo "$port"
}

# start_node FOLDER ID PORT: one node of $cluster_id, whose $voters are all brokers too.
start_node() {
  local folder=$1 id=$2 port=$3 count=${#voters[@]} controller_port=${voters[$2 - 1]##*:}
  mkdir -p "$folder"
  cat >"$folder/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=$id
controller.quorum.voters=$(IFS=, && echo "${voters[*]}")
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
advertised.listeners=PLAINTEXT://127.0.0.1:$port
controller.listener.names=CONTROLLER
log.dirs=$folder/log
offsets.topic.replication.factor=$((count < 3 ? count : 3))
offsets.topic.num.partitions=$((count + 1))
transaction.state.log.replication.factor=$((count < 3 ? count : 3))
transaction.state.log.min.isr=$((count < 3 ? 1 : 2))
transaction.state.log.num.partitions=$((count + 1))
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=2000
PROPERTIES
  [[ ! -e $data/extra.properties ]] || sed "s/CONTROLLER_PORT/$controller_port/" "$data/extra.properties" >>"$folder/server.properties"
  local java=(java -Xmx1g -XX:+UseParallelGC -cp "$jars/*:$data/classes" -Dorg.slf4j.simpleLogger.defaultLogLevel=error)
  [[ ! -e $data/krb5.conf ]] || java+=("-Djava.security.krb5.conf=$data/krb5.conf")
  # Several that share a machine, or one that lives for one test, would spend their first minutes compiling.
  [[ $count == 1 && -z ${WASMILL_BRIEF_BROKER-} ]] || java+=(-XX:TieredStopAtLevel=1)
  [[ -e $folder/log/meta.properties ]] || "${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format \
    --cluster-id "$cluster_id" --config "$folder/server.properties" >/dev/null
  "${java[@]}" kafka.Kafka "$folder/server.properties" >&2 &
  brokers+=($!)
  echo $! >"$folder/pid"
}

# run_broker PORT [FOLDER [NODES [JARS [ID]]]]: with an ID, only that node of the cluster in the folder.
run_broker() {
  local port=$1 count=${3:-1} fate="stopping it deletes its data" ids id voters=() cluster_id addresses=()
  fetch_jars "${4:-broker}"
  read -ra ids <<<"${5:-$(seq -s ' ' "$count")}"
  for id in "${ids[@]}"; do
    addresses+=("127.0.0.1:$((port + id - 1))")
    if is_listening $((port + id - 1)); then
      say "port $((port + id - 1)) is taken; pass another with --port"
      exit 1
    fi
  done
  data=${2-} throwaway='' brokers=()
  if [[ $data ]]; then
    mkdir -p "$data"
    fate="its data stays in $data"
  else
    data=$(mktemp -d "${TMPDIR:-/tmp}/wasmill-kafka.XXXXXX")
    throwaway=$data
  fi
  trap '((${#brokers[@]} == 0)) || kill -KILL "${brokers[@]}" 2>/dev/null; wait 2>/dev/null; rm -rf "$throwaway"' EXIT
  trap 'exit 0' INT TERM HUP
  for id in $(seq "$count"); do
    voters+=("$id@127.0.0.1:$(unused_port)")
  done
  cluster_id=wasmill$(printf %05d $RANDOM $RANDOM)AAAAA
  if ((count > 1)); then
    # Its nodes must agree on these, whichever starts first.
    ln -s "$cluster_id ${voters[*]}" "$data/cluster" 2>/dev/null || true
    read -r cluster_id id < <(readlink "$data/cluster")
    read -ra voters <<<"$id"
    if ((${#voters[@]} != count)); then
      say "$data holds a cluster of ${#voters[@]} nodes"
      exit 1
    fi
  fi
  for id in "${ids[@]}"; do
    start_node "$data$( ((count == 1)) || echo "/node-$id")" "$id" $((port + id - 1))
  done
  for id in "${!ids[@]}"; do
    until is_listening "${addresses[id]#*:}"; do
      kill -0 "${brokers[id]}" 2>/dev/null || exit 1
      sleep 0.1
    done
  done
  say "Kafka is listening on $(IFS=, && echo "${addresses[*]}"); $fate"
  for id in "${brokers[@]}"; do
    wait "$id" || ((${#brokers[@]} > 1))
  done
}

# SeaweedFS, for the tests of savepoints.
use_s3_server() {
  export PATH=$PATH:${cache:?}/s3/bin
  command -v weed >/dev/null && return
  if ! command -v micromamba >/dev/null; then
    say "the tests need an S3 server: put SeaweedFS's weed on the PATH, or install micromamba"
    exit 1
  fi
  conda_environment "$cache/s3" seaweedfs=4.18
}
