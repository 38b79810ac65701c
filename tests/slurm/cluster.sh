#!/bin/bash
# Runs a command on a Slurm cluster of two nodes, node1 and node2, which lives only as long as the command.
# usage: cluster.sh COMMAND...
#
# The cluster has its own processes, network and /run, as Linux namespaces. So it cannot meet a Slurm that this machine
# may belong to, and the kernel removes its daemons and files however the command ends.
set -eu
if [ $$ != 1 ]; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo --preserve-env)
  exec "${as_root[@]}" unshare --pid --fork --kill-child --mount-proc --net --uts --ipc "$0" "$@"
fi
trap 'exit 130' INT TERM # the first process of a namespace ignores the signals that it has no handler for

folder=/run/cluster
nodes=(node1 node2)
export PATH=$PATH:/usr/sbin
unset "${!SLURM_@}" "${!SBATCH_@}" "${!SALLOC_@}"
export SLURM_CONF=$folder/slurm.conf TMPDIR=$folder/tmp

mount -t tmpfs -o mode=755 none /run
mount -t tmpfs none /dev/shm
mkdir -p /run/munge $folder/{state,tmp}
ip link set lo up
# The C library resolves no name for Slurm on a machine that has only 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname login
echo "127.0.0.1 localhost login ${nodes[*]}" >$folder/hosts
mount --bind $folder/hosts /etc/hosts

cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/%n
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/%n.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/%n.log
TmpFS=$TMPDIR
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MessageTimeout=60
NodeName=node1 Port=7001 CPUs=64
NodeName=node2 Port=7002 CPUs=64
PartitionName=all Nodes=ALL Default=YES
END

mungekey --create --keyfile $folder/munge.key
munged --force --key-file $folder/munge.key --log-file $folder/munged.log --seed-file $folder/munged.seed
slurmctld
for node in "${nodes[@]}"; do # Open MPI tells nodes apart by their host names
  unshare --uts sh -c "hostname $node && slurmd -N $node"
done

until [ "$(sinfo --noheader --states=idle --format=%D)" = ${#nodes[@]} ]; do
  if [ $SECONDS -gt 120 ]; then
    tail -n 20 $folder/*.log >&2
    echo "cluster.sh: Slurm did not start; its logs are above" >&2
    exit 1
  fi
  sleep 0.2
done

"$@" <&0 &
wait $!
