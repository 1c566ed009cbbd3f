# Each namespace may use only the PriorityClasses that are listed for it.
apiVersion: cvk-guard.io/v1
kind: Policy
metadata:
  name: cvk-guard
spec:
  customRules:
    - id: custom-priority-class
      expression: |
        !has(podSpec.priorityClassName) || podSpec.priorityClassName in {
          "shop-floor": ["plant-critical", "plant-normal"],
          "retail": ["store-normal"]
        }[?request.namespace].orValue([])
      path: podSpec.priorityClassName
      message: This namespace may not use that PriorityClass, which could push other Pods off a device.
      fix: remove priorityClassName, or ask the platform team for a class.
