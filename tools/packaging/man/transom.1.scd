transom(1)

# NAME

transom - run an x86-64 Linux program on Arm

# SYNOPSIS

*transom* [_OPTION_...] _PROGRAM_ [_ARGUMENT_...]

# DESCRIPTION

*transom* loads an x86-64 program and runs it from translations that *transomd*(8) keeps in a shared cache.
The package registers it with binfmt_misc, so x86-64 programs also run by themselves.
*transom --help* lists the options.

It uses the system service if there is one. Otherwise it starts a daemon for the user, which exits when idle.

# ENVIRONMENT

Set-user-ID and set-group-ID programs ignore all of these.

*TRANSOM_CACHE_DIR*
	Use a private cache in this folder, with its own daemon.

*TRANSOM_ROOTFS*
	An unpacked x86-64 tree in which to look for libraries first.

*TRANSOM_DAEMON*
	The daemon to start for a private cache, instead of the *transomd* beside the loader.

*XDG_CACHE_HOME*, *HOME*
	Without the system service, the cache is _$XDG_CACHE_HOME/transom_ or _~/.cache/transom_.

# EXIT STATUS

The program's own; 125 for a bad option, 126 if it cannot be run, and 127 if it or its interpreter is missing.

# SEE ALSO

*transomctl*(1), *transomd*(8), _/usr/share/doc/transom/_
