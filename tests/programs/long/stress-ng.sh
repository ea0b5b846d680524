#!/bin/bash
# A few verified operations of each stressor, or of those named. Prints each one's exit status, and whether
# it got any work done.
stressors=("$@")
((${#stressors[@]})) || stressors=(access alarm atomic brk bsearch chdir chmod clock context dentry dir dup env
  eventfd fallocate fault fcntl fifo flock fork fpunch fstat futex get getdent getrandom hsearch inotify itimer kill
  link lockf longjmp malloc matrix memcpy memfd mmap mprotect mremap msg msync mutex nanosleep open pipe poll pthread
  qsort readahead rename seek sem sem-sysv sendfile shm shm-sysv sigabrt sigchld sigfd sigfpe signal signest
  sigpending sigq sigrt sigsegv sigsuspend sigtrap sockpair splice str symlink tee timer timerfd tree
  tsearch utime vecmath vfork wait yield zombie)
for stressor in "${stressors[@]}"; do
  stress-ng --verify --metrics-brief --timeout 5 "--$stressor" 1 "--$stressor-ops" 100 >log 2>&1
  status=$?
  [[ $(<log) =~ \]\ $stressor\ +[1-9] ]] && work=worked || work=idle
  echo "$stressor $status $work"
done
