#!/bin/sh
# leasefs wrote this merge driver for the repository's linked worktrees. Git merges each file first,
# as it would with no driver. Only a conflict in a workspace goes to leasefs, if that is installed.

leasefs=$1 base=$2 ours=$3 theirs=$4 marker_size=$5 path=$6
# Git before 2.44 does not fill in the labels.
case $7 in
%*) our_label=ours base_label=base their_label=theirs ;;
*) our_label=$7 base_label=$8 their_label=$9 ;;
esac
git_dir=$(git rev-parse --absolute-git-dir) || exit 1
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
cp "$base" "$scratch/base" && cp "$ours" "$scratch/ours" && cp "$theirs" "$scratch/theirs" || exit 1

# Git does not pass options such as `-X theirs` to a driver, so they are read where git has them.
options=$(
    {
        git config "branch.$(git symbolic-ref -q --short HEAD).mergeOptions" | tr ' ' '\n'
        git config -f "$git_dir/sequencer/opts" --get-all options.strategy-option | sed 's/^/-X/'
        tr ' ' '\n' <"$git_dir/rebase-merge/strategy_opts" | sed "s/[\"']//g; s/^-*/-X/"
        tr '\0' '\n' <"/proc/$PPID/cmdline"
    } 2>/dev/null |
        sed -nE '/^(-X|--strategy-option)$/{n;p;d;}; s/^(-X|--strategy-option=)//p' |
        grep -E '^(ours|theirs|patience|histogram|diff-algorithm=[a-z]+|ignore-[a-z-]+)$' | sed 's/^/--/'
)
algorithm=--diff-algorithm=$(git config diff.algorithm || echo histogram)
style=$(git config merge.conflictStyle || echo merge)

tree_with() {
    printf '100644 blob %s\tfile\n' "$(git hash-object -w --no-filters "../$1")" | git mktree
}

# `git merge-file` lacks most of those options, so this merges in a repository of one file.
merge_as_trees() (
    # shellcheck disable=SC2046 # The names are to be split.
    unset $(git rev-parse --local-env-vars)
    export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
    git init -q --template= "$scratch/repository" && cd "$scratch/repository" || exit 1
    echo "file conflict-marker-size=$marker_size" >.gitattributes
    base_tree=$(tree_with base) our_tree=$(tree_with ours) their_tree=$(tree_with theirs)
    git read-tree --reset -u "$our_tree" || exit 1
    # shellcheck disable=SC2086 # The options are to be split.
    env "GITHEAD_$our_tree=$our_label" "GITHEAD_$their_tree=$their_label" \
        git -c "merge.conflictStyle=$style" merge-recursive "$algorithm" $options \
        "$base_tree" -- "$our_tree" "$their_tree" >/dev/null 2>&1
)

# 129 is git's exit code for an option that it does not know.
status=129
if [ -z "$options" ]; then
    git merge-file "$algorithm" --marker-size="$marker_size" -L "$our_label" -L "$base_label" \
        -L "$their_label" "$ours" "$base" "$theirs" 2>/dev/null
    status=$?
fi
if [ $status = 129 ]; then
    merge_as_trees
    status=$?
    cp "$scratch/repository/file" "$ours" || exit 1
fi
[ $status = 0 ] && exit 0

[ -x "$leasefs" ] || leasefs=leasefs
"$leasefs" merge-file -- "$git_dir" "$path" "$scratch/base" "$scratch/ours" "$scratch/theirs" \
    >"$scratch/merged" 2>/dev/null || exit 1
cp "$scratch/merged" "$ours"
