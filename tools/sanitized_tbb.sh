#!/usr/bin/env bash
# sanitized_tbb.sh PREFIX: installs a oneTBB built for ThreadSanitizer. With a prebuilt one, TSan reports races
# that are not there, and suppressing those hides real ones.
# The source is the folder SWAFLOW_TBB_SOURCE, or else the distribution's source package, which needs apt but no root.
set -euo pipefail
prefix=$1
[[ -e $prefix/.complete ]] && exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
source=${SWAFLOW_TBB_SOURCE:-}
if [[ -z $source ]]; then
  mkdir -p "$work"/{lists/partial,cache,parts,source}
  # shellcheck disable=SC2016 # apt expands these itself
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Created-By: Packages' |
    grep -E '/(debian|ubuntu)/ ' | sort -u >"$work/sources.list"
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
  (cd "$work" && "${apt[@]}" update && "${apt[@]}" source --download-only onetbb)
  source=$work/source
  tar -xf "$work"/onetbb_*.orig.tar.* -C "$source" --strip-components=1
fi
cmake -S "$source" -B "$work/build" -G Ninja --log-level=ERROR -DCMAKE_INSTALL_PREFIX="$prefix" \
  -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DTBB_SANITIZE=thread -DTBB_TEST=OFF -DTBB_STRICT=OFF -DTBBMALLOC_BUILD=OFF \
  -DTBB_DISABLE_HWLOC_AUTOMATIC_SEARCH=ON -DTBB_ENABLE_IPO=OFF
cmake --build "$work/build" --target install
touch "$prefix/.complete"
