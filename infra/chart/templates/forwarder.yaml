{{- $env := dict }}
{{- with .Values.forwarder.namespaces }}{{ $_ := set $env "WATCH_NAMESPACE" (join "," .) }}{{ end }}
{{- if .Values.forwarder.teamsSecret }}{{ $_ := set $env "SLUICE_TEAMS" "/etc/sluice/teams.yaml" }}{{ end }}
{{- if .Values.teams.enabled }}{{ $_ := set $env "SLUICE_TEAM_OBJECTS" "on" }}
{{- else if not .Values.forwarder.teamsSecret }}{{ fail "with teams.enabled=false, set forwarder.teamsSecret" }}
{{- end }}
{{- include "sluice.deployment" (dict "context" . "name" "forwarder" "command" "forward" "env" $env "teamsSecret" .Values.forwarder.teamsSecret) }}
