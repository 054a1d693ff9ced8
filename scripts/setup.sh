# shellcheck shell=bash
# Sourced by the commands in this folder: installs what they lack, and chooses the server.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$repository/build/venv
export PYTHONPATH=$repository

fail() {
	echo "$0: $*" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		fail "there is no sudo here; ask an administrator to run: $*"
	fi
}

# Installs Debian packages. Without apt it leaves that to the user, and what is missing fails later.
need_packages() {
	local package output missing=()
	command -v apt-get >/dev/null || return 0
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}" >&2
	# Even when apt is quiet, dpkg prints several lines for each package.
	output=$(as_root sh -c "exec 2>&1; apt-get -qq update && DEBIAN_FRONTEND=noninteractive \
apt-get -qq install --no-install-recommends ${missing[*]}") ||
		fail "could not install ${missing[*]}${output:+$'\n'$output}"
}

# Installs requirements/$1.txt into the virtual environment, and puts that on the PATH.
need_python() {
	local stamp=$venv/installed-$1 wanted
	wanted=$(cat "$repository"/requirements/*.txt | cksum)
	if [[ ! -x $venv/bin/python || ! -x $venv/bin/pip ]]; then
		python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
		python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
			fail "python3 must be Python 3.11 or newer"
		python3 -m venv --clear "$venv"
	fi
	if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
		echo "Installing the Python packages of requirements/$1.txt" >&2
		"$venv/bin/pip" install -q --disable-pip-version-check \
			-r "$repository/requirements/$1.txt" >&2
		echo "$wanted" >"$stamp"
	fi
	export PATH=$venv/bin:$PATH
}

has_server_and_headers() {
	[[ -x $("$1" --bindir 2>/dev/null)/postgres && -f $("$1" --includedir-server)/postgres.h ]]
}

distribution_version() {
	command -v apt-get >/dev/null || return 0
	need_packages postgresql-common
	/usr/share/postgresql-common/supported-versions 2>/dev/null | tail -n 1
}

# Sets PG_CONFIG to conda-forge's build of major version $1.
use_conda_server() {
	local prefix=$repository/build/postgresql-$1 version=$1 extras=()
	PG_CONFIG=$prefix/bin/pg_config
	# pg_upgrade may fail on a server that was released after it: that of 18.6 does on 15.20.
	[[ $1 != 15 ]] || version=15.18
	# conda-forge builds its current pgvector for the newest server only.
	[[ $1 != 18 ]] || extras=(pgvector)
	has_server_and_headers "$PG_CONFIG" &&
		[[ ${#extras[@]} == 0 || -f $prefix/share/extension/vector.control ]] && return
	command -v micromamba >/dev/null ||
		fail "PostgreSQL $1 comes from conda-forge, and micromamba is not on the PATH;" \
			"install micromamba, or set PG_CONFIG to a PostgreSQL $1 of your own"
	echo "Installing PostgreSQL $1 from conda-forge in $prefix" >&2
	micromamba create -q -y -p "$prefix" -c conda-forge "postgresql=$version" "${extras[@]}" >&2
}

# Sets PG_CONFIG to major version $1: the distribution's if it ships that, or else conda-forge's.
use_server_version() {
	[[ $1 =~ ^1[5-8]$ ]] ||
		fail "cannot install PostgreSQL \"$1\": give --postgres a version from 15 to 18, or set PG_CONFIG"
	PG_CONFIG=/usr/lib/postgresql/$1/bin/pg_config
	has_server_and_headers "$PG_CONFIG" && return
	if [[ $1 == "$(distribution_version)" ]]; then
		need_packages "postgresql-$1" "postgresql-server-dev-$1"
	else
		use_conda_server "$1"
	fi
}

need_cassert_packages() {
	need_packages bison bzip2 flex libicu-dev libxml2-dev perl pkg-config tzdata zlib1g-dev
	need_python harness
}

# Sets PG_CONFIG to a server with assertions, of the version that PG_CONFIG names now.
use_cassert_server() {
	need_cassert_packages
	PG_CONFIG=$(python -P -m harness.cassert)
}

# Installs a compiler, the libraries and a server, and exports PG_CONFIG. Takes "--postgres N" and
# "--cassert" out of the command line that it is given, and leaves the rest in the array "arguments".
need_server() {
	local major='' cassert=''
	arguments=()
	while (($#)); do
		case $1 in
		--postgres) major=${2:?--postgres needs a major version} && shift ;;
		--postgres=*) major=${1#*=} ;;
		--cassert) cassert=yes ;;
		*) arguments+=("$1") ;;
		esac
		shift
	done
	need_packages gcc libc6-dev make liblz4-dev
	if [[ -n $major ]]; then
		use_server_version "$major"
	elif [[ -z ${PG_CONFIG-} ]]; then
		PG_CONFIG=pg_config
		has_server_and_headers "$PG_CONFIG" || use_server_version "$(distribution_version)"
	fi
	has_server_and_headers "$PG_CONFIG" || fail "$PG_CONFIG does not lead to a server and its headers"
	export PG_CONFIG
	[[ -z $cassert ]] || use_cassert_server
}

# After need_server: installs PostGIS and shp2pgsql for the distribution's server, or for the one of
# conda-forge's that it is built for. Any other server is left as it is.
need_postgis() {
	local prefix=$repository/build/postgresql-18 major
	major=$(distribution_version)
	case $("$PG_CONFIG" --bindir) in
	"/usr/lib/postgresql/$major/bin") need_packages "postgresql-$major-postgis-3" postgis ;;
	"$prefix/bin")
		[[ ! -f $prefix/share/extension/postgis.control ]] || return 0
		echo "Installing PostGIS from conda-forge in $prefix" >&2
		micromamba install -q -y -p "$prefix" -c conda-forge postgresql=18 postgis >&2
		;;
	esac
}

# After need_server: if the server has pgvector, installs the frameworks of docs/retrieval.md in a
# virtual environment of their own. Python compiles the few modules that get imported.
need_retrieval_frameworks() {
	local own=$venv/retrieval list=$repository/requirements/retrieval.txt
	[[ -f $("$PG_CONFIG" --sharedir)/extension/vector.control ]] || return 0
	need_python test
	! cmp -s "$list" "$own/installed" || return 0
	echo "Installing the Python packages of requirements/retrieval.txt" >&2
	python -m venv --clear --without-pip "$own"
	pip --python "$own/bin/python" install -q --disable-pip-version-check --no-compile --no-deps \
		-r "$list" >&2
	cp "$list" "$own/installed"
}

# Runs Python module $2 with requirements/$1.txt and a server; the rest is its command line.
run_module() {
	local requirements=$1 module=$2
	shift 2
	need_server "$@"
	need_python "$requirements"
	exec python -P -m "$module" "${arguments[@]}"
}
