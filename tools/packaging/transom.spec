# tools/package gives `version`, and in `staged` the files. The programs are static, and already stripped.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w9.gzdio

Name: transom
Version: %{version}
Release: 1
Summary: Run x86-64 Linux programs on Arm
License: Unspecified
AutoReqProv: no
Requires: systemd >= 240
Suggests: skopeo

%description
Transom translates x86-64 code to AArch64 once for the whole machine, and every
process maps the result from a shared cache. With this package installed,
x86-64 programs and containers run like any other, for every user.

%install
cp -a %{staged}/. %{buildroot}

%pre
# On x86-64, the binfmt_misc rule would hand the machine's own programs to a loader that cannot run.
[ "$(uname -m)" = aarch64 ] || { echo "transom is for AArch64 machines" >&2; exit 1; }

%post
/usr/libexec/transom/activate

%preun
[ "$1" != 0 ] || /usr/libexec/transom/deactivate

%postun
if [ "$1" = 0 ]; then
  rm -rf /var/cache/transom
  [ ! -d /run/systemd/system ] || systemctl daemon-reload
fi

%files
%dir /etc/transom
%config(noreplace) /etc/transom/transom.conf
/usr/bin/*
/usr/lib/binfmt.d/*
/usr/lib/systemd/system/transom*
/usr/lib/systemd/system/*/*
/usr/lib/sysusers.d/*
/usr/libexec/transom
/usr/share/bash-completion/completions/*
/usr/share/doc/transom
/usr/share/man/*/*
