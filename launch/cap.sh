# shellcheck shell=bash disable=SC2154
# Chooses how long a launch may last, and says what that costs. It follows checks.sh.

# The deadline is a moment in Unix time, not a duration, so a replaced machine gets no fresh start.
# It is empty if there is no cap.
deadline='' hours='' price='' plan=''

check_cap_options() {
    local number='^([0-9]+\.?[0-9]*|\.[0-9]+)$'
    [[ -z $price || $price =~ $number ]] || die "--price takes a number, such as 9.60."
    case $hours in '' | none) return ;; esac
    [[ $hours =~ $number ]] && [ "$(calculate %d "$hours >= 0.1")" = 1 ] ||
        die "--max-hours takes a number of at least 0.1, or none."
}

# Prints the value of expression $2 in format $1. Some locales would print a decimal comma.
calculate() { LC_ALL=C awk "BEGIN { printf \"$1\", ($2) }"; }

# Asks t2t how long the job takes. It takes the hardware's name and the options for t2t train.
# The settings have passed by now, so a failure means hardware that t2t does not know.
plan_job() {
    plan=$(ask_t2t "${@:2}" --dry-run --hardware "$1") || plan=$(ask_t2t "${@:2}" --dry-run)
}

planned() { sed -n "s/.*\"$1\": *\"\{0,1\}\([^\",} ]*\).*/\1/p" <<<"$plan"; }

# Sets $deadline, from --max-hours or else from the plan.
choose_deadline() {
    local seconds margin=1.25 extra=1
    seconds=$(planned seconds)
    if [[ $seconds == [0-9]* ]]; then
        if [ "$(planned time_method)" = peak ]; then
            # No step reaches the peak rate. A modelled one on eight GPUs takes up to four times
            # as long, and a real one will be slower still.
            margin=8
            say "At the chips' peak rate, training would take $(time_and_cost "$seconds")." \
                "Expect several times that."
        else
            say "Training is set to take $(time_and_cost "$seconds")."
        fi
        # One hour is for waiting, installing and scoring, and another for preparing a download.
        if ! $prepare && [ "$(planned data)" = download ]; then extra=2; fi
        : "${hours:=$(calculate %.4f "$margin * $seconds / 3600 + $extra")}"
    elif [ -z "$hours" ]; then
        hours=24
        say "This job has no planned time, so the cap is a day. Set your own with --max-hours."
    fi
    [ "$hours" = none ] || deadline=$(($(date +%s) + $(calculate %.0f "$hours * 3600")))
}

time_and_cost() {
    if [ "$(calculate %d "$1 < 3600")" = 1 ]; then
        calculate '%.0f minutes' "$1 / 60"
    else
        calculate '%.1f hours' "$1 / 3600"
    fi
    [ -z "$price" ] || calculate ' and cost $%.2f' "$1 / 3600 * $price"
}

announce_cap() {
    if [ -z "$deadline" ]; then
        say "There is no time cap, so nothing limits what this launch costs."
        return
    fi
    local format='+%Y-%m-%d %H:%M %Z' end
    end=$(date -d "@$deadline" "$format" 2>/dev/null || date -r "$deadline" "$format") # GNU or BSD.
    say "Cap: the machines end by $end, even if this one is switched off." \
        "At most, they will run for $(time_and_cost $((deadline - $(date +%s))))."
    if [ -n "$price" ]; then
        say "That assumes \$$price an hour. --price sets the price, and --max-hours the cap."
    else
        say "Give --price to see the cost, and --max-hours to set the cap."
    fi
}
