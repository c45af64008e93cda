# The files of tap-ssh, as the answers of each host by their kind: {"n1": {"node": [...], ...}, ...}

# A job's answer holds its record as text, where save_sample does not look.
def trimmed: if .record then .record |= (fromjson | del(.moments, .kernel) | tojson) else . end;

[inputs | {file: input_filename, json: (ltrimstr("hither-agent-1 ") | fromjson)}
        | select(.json | has("machine") | not)]
| group_by(.file | split(".")[0])
| map({
    key: (.[0].file | split(".")[0]),
    value: ([map(select(.file | endswith(".asked")).json), map(select(.file | endswith(".answered")).json)]
        | reduce transpose[] as [$request, $answer] ({};
            .[if $request.load then "load" else $request.do end] += [$answer | trimmed]))
  })
| from_entries
