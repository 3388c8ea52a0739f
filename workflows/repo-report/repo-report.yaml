name: repo-report
description: Size, activity, hot spots and loose ends of a git repository. Needs no key unless ai=true.

inputs:
  ai:
    type: boolean
    default: false
    description: Also have an agent read the code and say where a newcomer should start
  days:
    type: integer
    default: 90
    description: How far back from the last commit to look

mutates_checkout: false
returns: report

# The commands keep to bash 3.2 and POSIX awk, and tell git to leave out whatever the user's settings would add.
nodes:
  - id: since
    description: Find the period to report on
    bash: |
      git rev-parse --show-toplevel >/dev/null
      git rev-parse --quiet --verify HEAD >/dev/null || { echo "This repository has no commit yet." >&2; exit 1; }
      [ "$INPUTS.days" -ge 1 ] || { echo "The input 'days' must be 1 or more." >&2; exit 1; }
      last=$(git log -1 --no-show-signature --format=%ct)
      start=$((last - $INPUTS.days * 86400))
      echo $((start > 0 ? start : 0))

  - id: overview
    description: Branch, history and uncommitted work
    depends_on: [since]
    bash: |
      cd "$(git rev-parse --show-toplevel)"
      log() { git log --no-show-signature --no-color --date=short "$@"; }
      shallow=$([ "$(git rev-parse --is-shallow-repository)" = false ] || echo ", in a shallow clone")
      changed=$(git --no-optional-locks status --porcelain --untracked-files=all | awk 'END { print NR }')
      printf '# %s\n\n' "${PWD##*/}"
      printf -- '- %s\n' \
        "Branch: $(git symbolic-ref --quiet --short HEAD || echo "none (detached HEAD)")" \
        "Last commit: $(log -1 --format='%s (%h, %cd)')" \
        "Commits: $(git rev-list --count HEAD --) since $(log --max-parents=0 --format=%cd | sort | sed 1q)$shallow" \
        "Latest tag: $(git describe --tags --abbrev=0 2>/dev/null || echo none)" \
        "Files with uncommitted changes: $changed"

  - id: size
    description: Lines by file type and by folder
    depends_on: [since]
    bash: |
      cd "$(git rev-parse --show-toplevel)"
      # The difference from the empty tree counts the lines of every committed text file.
      lines=$(git -c core.quotePath=false diff-tree -r --numstat "$(git hash-object -t tree /dev/null)" HEAD --)
      chart() {
        printf '%s\n' "$lines" | awk -F'\t' -v by="$1" '$1 > 0 && $1 != "-" {
            gsub(/^"|"$/, "", $3); depth = split($3, part, "/"); key = part[depth]
            if (by == "folder") key = depth > 1 ? part[1] "/" : "(top level)"; else sub(/^.+\./, "*.", key)
            lines[key] += $1; files[key]++
          } END { for (key in lines) printf "%d\t%d\t%s\n", lines[key], files[key], key }' |
          sort -k1,1nr -k3 | awk -F'\t' 'NR == 1 { most = $1; printf "\n    %9s %6s\n", "lines", "files" }
            NR > 6 { lines += $1; files += $2; next }
            { bar = ""; for (i = 0; i < 20; i++) bar = bar (i < 20 * $1 / most ? "█" : " ")
              printf "    %9d %6d  %s  %s\n", $1, $2, bar, $3 }
            END { if (NR > 6) printf "    %9d %6d  %20s  %d more\n", lines, files, "", NR - 6
                  if (!NR) print "\nNo text is committed." }'
      }
      echo "## Size by file type"; chart type
      printf '\n## Size by folder\n'; chart folder

  - id: activity
    description: Commits over time and by author
    depends_on: [since]
    bash: |
      commits=$(git log --no-show-signature --no-merges --max-age=$since.output --format='%ct %aN')
      printf '## Activity in the %s days up to the last commit\n\n' "$INPUTS.days"
      [ -n "$commits" ] || { echo "Only merges."; exit; }
      printf '%s\n' "$commits" | awk -v start=$since.output -v days=$INPUTS.days '
        { slot = int(30 * ($1 - start) / (days * 86400)); if (slot > 29) slot = 29
          if (++count[slot] > most) most = count[slot] }
        END { split("▁ ▂ ▃ ▄ ▅ ▆ ▇ █", block, " ")
              for (i = 0; i < 30; i++) line = line (count[i] ? block[1 + int(7 * count[i] / most)] : "·")
              printf "    %s  %d commit%s\n\n", line, NR, (NR == 1 ? "" : "s") }'
      printf '%s\n' "$commits" | cut -d' ' -f2- | sort | uniq -c | sort -k1,1nr -k2 | awk '
        NR <= 5 { count = $1; sub(/^ *[0-9]+ /, ""); printf "    %9d  %s\n", count, $0 }
        END { if (NR > 5) printf "    %9s  and %d more\n", "", NR - 5 }'

  - id: hot-spots
    description: The files that change most often
    depends_on: [since]
    bash: |
      cd "$(git rev-parse --show-toplevel)"
      printf '## Files that changed most often in that time\n\n'
      {
        git -c core.quotePath=false ls-tree -r --name-only HEAD | sed 's/^/exists /'
        git -c core.quotePath=false log --no-show-signature --no-merges --no-renames --max-age=$since.output \
          --name-only --format= | sed 's/^/change /'
      } | awk '{ path = substr($0, 8) } $1 == "exists" { exists[path] } $1 == "change" && path in exists { n[path]++ }
          END { for (path in n) if (n[path] > 1) printf "    %9d  %s\n", n[path], path }' |
        sort -k1,1nr -k2 | awk 'NR <= 8; END { if (!NR) print "No file changed twice." }'

  - id: loose-ends
    description: Marked comments and unmerged branches
    depends_on: [since]
    bash: |
      cd "$(git rev-parse --show-toplevel)"
      printf '## Loose ends\n\n'
      git -c core.quotePath=false grep --no-color -I -c -E '(#|//|/\*|--|;) *(TODO|FIXME|HACK|XXX)([^A-Za-z]|$)' HEAD -- |
        sed -E 's/^HEAD:(.*):([0-9]+)$/\2 \1/' | sort -k1,1nr -k2 | awk '
          { count = $1; total += count; sub(/^[0-9]+ /, ""); if (NR <= 5) most = most "\n  - " $0 ": " count }
          END { print "- Comments marked TODO, FIXME, HACK or XXX: " total + 0 most }'
      git for-each-ref --no-merged HEAD --sort=-committerdate --format='%(refname:short): last commit %(committerdate:short)' \
        refs/heads | awk 'NR <= 5 { newest = newest "\n  - " $0 } END { print "- Branches not merged into this one: " NR newest }'

  - id: facts
    description: Put the sections together
    depends_on: [overview, size, activity, hot-spots, loose-ends]
    bash: printf '%s\n\n' "$overview.output" "$size.output" "$activity.output" "$hot-spots.output" "$loose-ends.output"

  - id: guide
    description: Read the code and write a guide for a newcomer
    depends_on: [facts]
    when: $INPUTS.ai == true
    command: newcomer-guide
    allowed_tools: [Read, Glob, Grep]

  - id: report
    description: Save and print the report
    depends_on: [facts, guide]
    trigger_rule: none_failed_min_one_success
    bash: |
      set -o pipefail
      report=$(printf '%s\n%s' "$facts.output" "$guide.output")
      printf '%s\n' "$report" | tee "$ARTIFACTS_DIR/repo-report.md"
