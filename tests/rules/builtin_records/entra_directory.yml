entra-privileged-role-granted:
  matching:
    activityDisplayName: Add member to role
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - displayName: Role.DisplayName
            newValue: Global Administrator
  non_matching:
    activityDisplayName: Add member to role
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - {displayName: Role.DisplayName, newValue: Global Reader}
entra-role-granted-to-self-or-guest:
  matching:
    activityDisplayName: Add member to role
    targetResources:
      - userPrincipalName: '{user}'
        modifiedProperties:
          - {displayName: Role.DisplayName, newValue: User Administrator}
  non_matching:
    activityDisplayName: Add member to role
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - {displayName: Role.DisplayName, newValue: User Administrator}
entra-administrator-role-granted:
  matching:
    activityDisplayName: Add member to role
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - displayName: Role.DisplayName
            newValue: Exchange Administrator
  non_matching:
    activityDisplayName: Add member to role
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - {displayName: Role.DisplayName, newValue: Reports Reader}
entra-tenant-control-consented:
  matching:
    activityDisplayName: Add app role assignment to service principal
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - {displayName: AppRole.Value, newValue: full_access_as_app}
  non_matching:
    activityDisplayName: Add app role assignment to service principal
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - {displayName: AppRole.Value, newValue: User.Read.All}
entra-data-access-consented:
  matching:
    activityDisplayName: Add delegated permission grant
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - displayName: DelegatedPermissionGrant.Scope
            newValue: openid Mail.Read offline_access
  non_matching:
    activityDisplayName: Add delegated permission grant
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - displayName: DelegatedPermissionGrant.Scope
            newValue: User.Read openid profile
entra-application-credential-added:
  matching:
    activityDisplayName: Add service principal credentials
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties: []
  non_matching:
    activityDisplayName: Update service principal
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties: []
entra-federation-changed:
  matching:
    activityDisplayName: Set domain authentication
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties: []
  non_matching:
    activityDisplayName: Verify domain
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties: []
entra-mfa-disabled:
  matching:
    activityDisplayName: Update user
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - {displayName: StrongAuthenticationRequirement, newValue: '[]'}
  non_matching:
    activityDisplayName: Update user
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - displayName: StrongAuthenticationRequirement
            newValue: '[{"State":1}]'
entra-mfa-method-changed:
  matching:
    activityDisplayName: Admin registered security info
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties: []
  non_matching:
    activityDisplayName: User registered security info
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties: []
entra-conditional-access-removed:
  matching:
    activityDisplayName: Update conditional access policy
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - displayName: ConditionalAccessPolicy
            newValue: '{"state":"disabled"}'
  non_matching:
    activityDisplayName: Update conditional access policy
    targetResources:
      - userPrincipalName: bob@corp.example
        modifiedProperties:
          - displayName: ConditionalAccessPolicy
            newValue: '{"state":"enabled"}'
entra-accounts-deleted:
  matching:
    activityDisplayName: Delete user
    targetResources:
      - userPrincipalName: u{index}@corp.example
        modifiedProperties: []
  non_matching:
    activityDisplayName: Update user
    targetResources:
      - userPrincipalName: u{index}@corp.example
        modifiedProperties: []
  count: 25
entra-accounts-removed:
  matching:
    activityDisplayName: Disable account
    targetResources:
      - userPrincipalName: u{index}@corp.example
        modifiedProperties: []
  non_matching:
    activityDisplayName: Enable account
    targetResources:
      - userPrincipalName: u{index}@corp.example
        modifiedProperties: []
  count: 8
entra-accounts-created:
  matching:
    activityDisplayName: Add user
    targetResources:
      - userPrincipalName: u{index}@corp.example
        modifiedProperties: []
  non_matching:
    activityDisplayName: Update user
    targetResources:
      - userPrincipalName: u{index}@corp.example
        modifiedProperties: []
  count: 10
entra-privileged-role-assigned-in-pim:
  matching:
    activityDisplayName: Add eligible member to role in PIM completed (permanent)
    targetResources:
      - {type: Role, displayName: Global Administrator}
      - {type: User, displayName: Bob, userPrincipalName: bob@corp.example}
  non_matching:
    activityDisplayName: Add member to role completed (PIM activation)
    targetResources:
      - {type: Role, displayName: Global Administrator}
      - {type: User, displayName: Bob, userPrincipalName: bob@corp.example}
