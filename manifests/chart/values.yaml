policy: {file: "", existingConfigMap: ""}
image: {repository: cvk-guard, tag: ""}
service: {port: 443}
webhook: {timeoutSeconds: 5}
