transom(1)

# NAME

transom - run an x86-64 Linux program on Arm

# SYNOPSIS

*transom* [_OPTION_...] _PROGRAM_ [_ARGUMENT_...]

# DESCRIPTION

*transom* loads an x86-64 program and runs it from translations that *transomd*(8) keeps in a shared cache.
The package registers it with binfmt_misc, so x86-64 and i386 programs also run by themselves.

It uses the system service if there is one. Otherwise it starts a daemon for the user, which exits when idle.

# OPTIONS

*--rootfs* _DIR_
	Look for absolute paths in _DIR_, an unpacked x86-64 tree, first.

*--cache-dir* _DIR_
	Use a private cache in _DIR_, with its own daemon.

*--daemon* _FILE_
	Start _FILE_ as that daemon, instead of the *transomd* beside the loader.

*--argv0* _NAME_
	Give the program _NAME_ as argv[0].

*--strace*
	Print the program's system calls.

*--perf-map*
	Write the names of guest functions to _/tmp/perf-PID.map_, for *perf report*.

*--stats*
	Print cache hits, misses and switches of memory ordering as each process exits.

*--help*, *--version*
	Print a summary of the options, or the version, and exit.

# ENVIRONMENT

Set-user-ID and set-group-ID programs ignore all of these.

*TRANSOM_CACHE_DIR*
	As *--cache-dir*.

*TRANSOM_ROOTFS*
	As *--rootfs*.

*TRANSOM_DAEMON*
	As *--daemon*.

*XDG_CACHE_HOME*, *HOME*
	Without the system service, the cache is _$XDG_CACHE_HOME/transom_ or _~/.cache/transom_.

# EXIT STATUS

The program's own; 125 for a bad option, 126 if it cannot be run, and 127 if it or its interpreter is missing.

# SEE ALSO

*transomctl*(1), *transomd*(8), _/usr/share/doc/transom/_
