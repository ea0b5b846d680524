transom.conf(5)

# NAME

transom.conf - settings of the Transom daemon

# DESCRIPTION

_/etc/transom/transom.conf_ holds lines of _KEY_ *=* _VALUE_. A *#* at the start of a line, or after a blank,
begins a comment. A size is a whole number and *K*, *M*, *G* or *T*, in powers of 1024.

The daemon reads the file when it starts, and stops at a wrong key or value, naming the line.
Check it first with *transomd --check-config*.

*cache_size* (8G)
	The most that a cache, the system's or a private one, may take on disk.

*user_cache_size* (2G)
	How much of the system cache one user's private programs may take.

*container_cache_size* (4G)
	How much of the system cache the programs that one container brings may take.

*workers* (auto)
	Translations that run at once for one user, and for background work. *auto* is one for each core.

*prewarm*
	An absolute path for _transom-prewarm.service_ to translate. It may be given many times.

*registry*
	A registry from which *transomctl pull* may take translations, as _HOST_[:_PORT_][/_PATH_]. It may be given many times.
	Whoever can push there can run code in this machine's x86-64 containers.

# SEE ALSO

*transomctl*(1), *transomd*(8)
