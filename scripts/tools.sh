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

# install_model OWNER/NAME CHECKSUM FILE...: downloads a model's weights and these files once, and prints its folder.
install_model() {
  local repo=$1 weights=$2 folder="$TOOLS/${1#*/}" file
  shift 2
  for file in config.json special_tokens_map.json tokenizer.json tokenizer_config.json model.safetensors "$@"; do
    mkdir -p "$(dirname "$folder/$file")" && fetch "https://huggingface.co/$repo/resolve/main/$file" "$folder/$file" || return 1
  done
  if ! { sha256sum || shasum -a 256; } <"$folder/model.safetensors" 2>/dev/null | grep -q "^$weights "; then
    echo "$folder/model.safetensors is not the pinned file; delete it to download it again" >&2
    return 1
  fi
  echo "$folder"
}

# By Hugging Face, under Apache 2.0.
install_small_model() {
  install_model HuggingFaceTB/SmolLM2-135M-Instruct 5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c \
    generation_config.json vocab.json merges.txt
}

# By the Sentence Transformers project, under Apache 2.0.
install_embedder() {
  install_model sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 \
    eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b modules.json sentence_bert_config.json 1_Pooling/config.json
}

install_ollama() {
  install_tool ollama 0.24.0 'cpu*'
}

install_postgres() {
  install_tool postgresql 18.6
}

install_rabbitmq() {
  install_tool rabbitmq-server 4.2.5
}
