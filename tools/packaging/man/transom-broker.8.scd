transom-broker(8)

# NAME

transom-broker - let containers and chroots use Transom's system cache

# SYNOPSIS

*transom-broker* [_OPTION_...]

# DESCRIPTION

An x86-64 program in a container cannot see the socket of *transomd*(8). *transom-broker* listens on an abstract
socket in each network namespace where *transom*(1) asks for it, and passes every connection to the daemon. It reads
nothing that a container sends, and closes the socket about a second after the namespace's last process ends.

It needs *CAP_SYS_ADMIN* and *CAP_SYS_PTRACE*. *transom-broker.service* runs it whenever *transomd.socket* is active.
Without it containers still work, but each translates its programs for itself.

# OPTIONS

*--loader* _FILE_
	The loader that binfmt_misc runs, instead of _/usr/bin/transom_.

*--socket* _PATH_
	The daemon's socket, instead of _/run/transom/socket_.

*--help*, *--version*
	Print a summary of the options, or the version, and exit.

# SEE ALSO

*transom*(1), *transomctl*(1), *transomd*(8)
