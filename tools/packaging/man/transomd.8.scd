transomd(8)

# NAME

transomd - translate x86-64 code for Transom's loaders

# SYNOPSIS

*transomd* *--system*++
*transomd* [*--cache-dir* _DIR_] [*--detach*] [*--idle-exit* _SECONDS_]++
*transomd* *--check-config*

# DESCRIPTION

*transomd* translates the functions that running programs ask for, compiles whole programs and libraries when
it is idle, and is the only writer of its cache. It may be killed or restarted at any time.
systemd starts it through _transomd.socket_, and *transom*(1) starts one for a private cache.

# OPTIONS

*--system*
	Serve every user. It refuses to do so as root.

*--cache-dir* _DIR_
	Serve the cache in _DIR_.

*--socket* _PATH_
	With *--system*, listen at _PATH_.

*--read-only-view* _DIR_
	With *--system*, hand out images through _DIR_, a read-only mount of the cache, so that not even a container's root
	can write them. Without it, each client gets a copy.

*--in-memory*
	Serve the loader that runs this, and its neighbours, with no file. *transom*(1) does this where it can reach no
	other daemon.

*--detach*
	Return once the socket is ready, and serve in the background.

*--idle-exit* _SECONDS_
	Exit after this long with no connection and no work. The default is 60 for a detached private daemon, and
	otherwise 0, for never.

*--config* _FILE_
	Read the settings from _FILE_, instead of _/etc/transom/transom.conf_.

*--check-config*
	Print the settings, or what is wrong with them, and exit.

*--help*, *--version*
	Print a summary of the options, or the version, and exit.

# FILES

_/etc/transom/transom.conf_, _/run/transom/socket_, _/var/cache/transom/_

# SEE ALSO

*transom*(1), *transomctl*(1), *transom.conf*(5)
