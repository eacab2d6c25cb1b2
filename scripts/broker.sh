# shellcheck shell=bash
# Fetches Kafka's jars, and runs a one-node broker. Expects scripts/toolchain.sh.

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
    say "fetching Kafka's jars for the $name"
    rm -rf "$jars"
    mvn --quiet --batch-mode --file "$pom" -DincludeScope=runtime -DoutputDirectory="$jars" \
      org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
    cp "$pom" "$jars/pom.xml"
  fi
}

is_listening() {
  (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# run_broker PORT [FOLDER]
run_broker() {
  local port=$1 controller_port fate="stopping it deletes its data"
  fetch_jars broker
  if is_listening "$port"; then
    say "port $port is taken; pass another with --port"
    exit 1
  fi
  # Below the range from which the system hands out ports.
  until controller_port=$((20000 + RANDOM % 10000)) && ((controller_port != port)) && ! is_listening "$controller_port"; do :; done

  data=${2-} throwaway='' broker=''
  if [[ $data ]]; then
    mkdir -p "$data"
    fate="its data stays in $data"
  else
    data=$(mktemp -d "${TMPDIR:-/tmp}/wasmill-kafka.XXXXXX")
    throwaway=$data
  fi
  trap '[[ -z $broker ]] || kill -KILL "$broker" 2>/dev/null; wait 2>/dev/null; rm -rf "$throwaway"' EXIT
  trap 'exit 0' INT TERM HUP
  cat >"$data/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller_port
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
advertised.listeners=PLAINTEXT://127.0.0.1:$port
controller.listener.names=CONTROLLER
log.dirs=$data/log
offsets.topic.replication.factor=1
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=2
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=2000
log.retention.ms=-1
PROPERTIES
  [[ ! -e $data/extra.properties ]] || sed "s/CONTROLLER_PORT/$controller_port/" "$data/extra.properties" >>"$data/server.properties"
  local java=(java -Xmx1g -XX:+UseParallelGC -cp "$jars/*" -Dorg.slf4j.simpleLogger.defaultLogLevel=error)
  [[ -e $data/log/meta.properties ]] || "${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format \
    --cluster-id "wasmill$(printf %05d $RANDOM $RANDOM)AAAAA" --config "$data/server.properties" >/dev/null
  "${java[@]}" kafka.Kafka "$data/server.properties" >&2 &
  broker=$!
  until is_listening "$port"; do
    kill -0 "$broker" 2>/dev/null || exit 1
    sleep 0.1
  done
  say "Kafka is listening on 127.0.0.1:$port; $fate"
  wait "$broker"
}
