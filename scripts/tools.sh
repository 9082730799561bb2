# shellcheck shell=bash
# Installs pinned programs and models for the tests, outside the tree. Source it.

# Under root, servers run as another user, who cannot see into root's home.
if [ "$(id -u)" = 0 ]; then cache=/var/cache; else cache="${XDG_CACHE_HOME:-$HOME/.cache}"; fi
TOOLS="${BANTO_TOOLS:-$cache/banto-tools}"
mkdir -p "$TOOLS"

# fetch URL FILE: leaves the whole file or none.
fetch() {
  [ -s "$2" ] || { curl --fail --silent --show-error --location --retry 3 --output "$2.part" "$1" && mv "$2.part" "$2"; }
}

# Prints the path of a conda-style installer, and downloads micromamba if the machine has none.
installer() {
  command -v micromamba || command -v mamba || command -v conda || {
    local platform
    case "$(uname -sm)" in
      "Linux x86_64") platform=linux-64 ;;
      "Linux aarch64") platform=linux-aarch64 ;;
      "Darwin x86_64") platform=osx-64 ;;
      "Darwin arm64") platform=osx-arm64 ;;
      *) return 1 ;;
    esac
    fetch "https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-$platform" \
      "$TOOLS/micromamba" && chmod +x "$TOOLS/micromamba" && echo "$TOOLS/micromamba"
  }
}

# install_tool NAME VERSION [BUILD]: installs a conda-forge package once, and prints its bin folder.
install_tool() {
  local prefix="$TOOLS/$1-$2" conda
  if [ ! -e "$prefix/.complete" ]; then
    conda=$(installer) || return 1
    echo "Installing $1 $2 into $prefix" >&2
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$1=$2${3:+=$3}" >&2 &&
      touch "$prefix/.complete" || return 1
  fi
  echo "$prefix/bin"
}

# Downloads SmolLM2-135M-Instruct (Apache-2.0, by Hugging Face) once, and prints its folder.
install_small_model() {
  local folder="$TOOLS/SmolLM2-135M-Instruct" file
  local weights=5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c
  mkdir -p "$folder"
  for file in config.json generation_config.json special_tokens_map.json tokenizer.json tokenizer_config.json \
    vocab.json merges.txt model.safetensors; do
    fetch "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/$file" "$folder/$file" || return 1
  done
  if ! { sha256sum || shasum -a 256; } <"$folder/model.safetensors" 2>/dev/null | grep -q "^$weights "; then
    echo "$folder/model.safetensors is not the pinned file; delete it to download it again" >&2
    return 1
  fi
  echo "$folder"
}

install_postgres() {
  install_tool postgresql 18.6
}

install_rabbitmq() {
  install_tool rabbitmq-server 4.2.5
}
